# @package hydra.sweeper.params
env: acrobot_swingup,quadruped_walk,reacher_hard
