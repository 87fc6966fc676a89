# @package _global_
agent:
  rollout_steps: 1024
  epochs: 4
