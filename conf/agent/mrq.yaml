# @package _global_
# DR.Q's settings. MR.Q's own are agent=mrq_original.
defaults:
  - _self_
  - override /family: mrq

aug: ${by_obs:shift,none}

train:
  seed_frames: ${frames:${agent.random_steps}}

agent:
  name: mrq
  family: mrq
  _target_: drqv2_torchrl.agents.MRQ
  lr: ${task:lr,3e-4} # for the critic and the actor
  model_lr: 3e-4 # for the encoder and the model
  weight_decay: 0.01
  batch_size: ${task:batch_size,256}
  discount: 0.99
  reward_scale: 1.0
  normalise_rewards: false
  nstep: ${task:nstep,3}
  horizon: 5
  random_steps: 10000
  update_every_steps: 1
  target_every_updates: 250
  critic_max_grad_norm: null
  saturation_penalty: 0.0

  conv_strides: [2, 2, 2, 1]
  conv_channels: 32
  center_pixels: true
  feature_dim: ${task:feature_dim,512}
  action_feature_dim: 256
  model_hidden_dim: 750
  hidden_dim: 512

  noise:
    start: 0.2
    end: 0.2
    steps: 1
    clip: 0.3
  weights: # of the model's losses
    dynamics: 1.0
    reward: 0.1
    contrastive: 0.1
    termination: 0.0
  priority:
    exponent: 0.4
    fading: 0.9999
    fading_floor: 0.1
