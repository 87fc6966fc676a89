# @package _global_
defaults:
  - rad_sac
  - _self_
  - override /family: drq

aug: ${by_obs:shift,none}

agent:
  name: drq
  family: drq
  _target_: drqv2_torchrl.agents.DrQ
  views: 2 # augmented views of each observation in the critic's loss
  trunk_tanh: true
  trunk_tau: 0.01
  temperature:
    lr: 1e-3
    beta1: 0.9
