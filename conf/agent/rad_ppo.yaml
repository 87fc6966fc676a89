# @package _global_
defaults:
  - _self_
  - override /family: rad_ppo

aug: ${by_obs:crop,none}
action_repeat: ${task:action_repeat,2}

agent:
  name: rad_ppo
  family: rad_ppo
  _target_: drqv2_torchrl.agents.PPO
  lr: ${task:lr,3e-4}
  batch_size: ${task:batch_size,128}
  discount: 0.99
  reward_scale: 0.05
  conv_strides: [2, 1, 1, 1]
  center_pixels: true
  feature_dim: ${task:feature_dim,50}
  trunk_tanh: true
  hidden_dim: 256

  rollout_steps: 2048
  epochs: 10
  gae_lambda: 0.95
  clip: 0.2
  value_weight: 0.5
  entropy_weight: 0.0
  max_grad_norm: 0.5
  initial_std: 0.6
