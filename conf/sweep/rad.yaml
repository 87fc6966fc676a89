# @package hydra.sweeper.params
defaults:
  - shared/seeds

env: cartpole_swingup,cheetah_run,cup_catch,finger_spin,reacher_easy,walker_walk
agent: rad_sac
train.frames: "500000"
