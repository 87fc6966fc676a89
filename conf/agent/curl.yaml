# @package _global_
defaults:
  - rad_sac
  - _self_
  - override /family: curl

aug: crop

agent:
  name: curl
  family: curl
  _target_: drqv2_torchrl.agents.CURL
  encoder_lr: ${task:lr,1e-3} # for the contrastive loss
