# @package _global_
defaults:
  - _self_
  - override /family: drqv2

aug: ${by_obs:shift,none}

train:
  seed_frames: 4000

agent:
  name: drqv2
  family: drqv2
  _target_: drqv2_torchrl.agents.DrQv2
  lr: ${task:lr,1e-4}
  batch_size: ${task:batch_size,256}
  discount: 0.99
  reward_scale: 1.0
  nstep: ${task:nstep,3}
  random_steps: 2000
  update_every_steps: 2
  tau: 0.01 # for the Q heads
  trunk_tau: 0.01 # for the critic's trunk
  saturation_penalty: 0.0

  conv_strides: [2, 1, 1, 1]
  center_pixels: true
  feature_dim: ${task:feature_dim,50}
  trunk_tanh: true
  hidden_dim: 1024

  base: ddpg # or sac. A run keeps only its own of the two sections below.
  noise: # ddpg
    start: 1.0
    end: 0.1
    steps: ${task:noise_steps}
    clip: 0.3
  temperature: # sac
    initial: 0.1
    lr: 1e-4
    beta1: 0.9
