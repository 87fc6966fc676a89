# @package hydra.sweeper.params
defaults:
  - shared/seeds
  - shared/ablation_tasks

# The schedule as it is, and a fixed σ.
agent.noise: "{},{start:0.2,end:0.2}"
