# @package hydra.sweeper.params
defaults:
  - shared/seeds
  - shared/ablation_tasks

agent.base: ddpg,sac
