# @package _global_
defaults:
  - _self_
  - override /family: rad_sac

aug: ${by_obs:crop,amplitude_scale}
action_repeat: ${task:action_repeat,2}

train:
  seed_frames: ${frames:${agent.random_steps}}

replay:
  capacity: ${task:replay_capacity,100000}

agent:
  name: rad_sac
  family: rad_sac
  _target_: drqv2_torchrl.agents.SAC
  lr: ${task:lr,1e-3}
  batch_size: ${task:batch_size,128}
  discount: 0.99
  reward_scale: 1.0
  nstep: ${task:nstep,1}
  random_steps: 1000
  update_every_steps: 1
  actor_every_updates: 2 # The targets move with the actor.
  tau: 0.01 # for the Q heads
  trunk_tau: 0.05 # for the critic's trunk and the encoder
  saturation_penalty: 0.0

  conv_strides: [2, 1, 1, 1]
  center_pixels: false
  feature_dim: ${task:feature_dim,50}
  trunk_tanh: false
  hidden_dim: 1024

  temperature:
    initial: 0.1
    lr: 1e-4
    beta1: 0.5
