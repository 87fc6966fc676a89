# @package hydra.sweeper.params
defaults:
  - shared/seeds
  - shared/ablation_tasks

agent.nstep: 1,3,5
