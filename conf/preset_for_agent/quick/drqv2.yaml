# @package _global_
agent:
  lr: 5e-4
  nstep: 3
  reward_scale: 0.25
  random_steps: 500
  update_every_steps: 1
  noise:
    steps: 8000
