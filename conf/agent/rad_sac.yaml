# @package _global_
defaults:
  - drq
  - _self_

aug: ${by_obs:crop,amplitude_scale}

agent:
  name: rad_sac
  trunk_tanh: false
  views: 1
  trunk_tau: 0.05
  temperature:
    lr: 1e-4
    beta1: 0.5
