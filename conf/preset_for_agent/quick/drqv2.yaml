# @package _global_
agent:
  lr: 5e-4
  reward_scale: 0.25
  random_steps: 500
  update_every_steps: 1
  noise:
    start: 0.8
    steps: 5000
