# @package _global_
defaults:
  - /preset_for_family/quick/smaller_networks
  - _self_

agent:
  nstep: 3
  tau: 0.05
  trunk_tau: 0.05
  random_steps: 500
