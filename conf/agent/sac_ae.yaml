# @package _global_
defaults:
  - rad_sac
  - _self_
  - override /family: sac_ae

aug: none

replay:
  capacity: ${task:replay_capacity,1000000}

agent:
  name: sac_ae
  family: sac_ae
  _target_: drqv2_torchrl.agents.SACAE
  trunk_tanh: true
  encoder_lr: 1e-3 # for the autoencoder's loss
  decoder_lr: 1e-3
  code_penalty: 1e-6
  decoder_weight_decay: 1e-7
