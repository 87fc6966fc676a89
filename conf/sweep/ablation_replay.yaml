# @package hydra.sweeper.params
defaults:
  - shared/seeds
  - shared/ablation_tasks

replay.capacity: 100000,1000000
