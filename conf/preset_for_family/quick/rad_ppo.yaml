# @package _global_
defaults:
  - /preset_for_family/quick/smaller_networks
  - _self_

# With the usual margin of 16, PPO learns next to nothing in this budget.
aug: ${by_obs:[{name:crop,margin:2}],none}
action_repeat: 8

train:
  frames: 1000000

eval:
  every_frames: 50000

checkpoint:
  every_frames: 50000

agent:
  lr: 1e-3
  discount: 0.9
  reward_scale: 0.04
  conv_strides: [2, 2, 2, 2]
  hidden_dim: 64
  rollout_steps: 1024
  epochs: 8
  gae_lambda: 0.6
  clip: 0.1
  value_weight: 50 # the value's loss, not the policy's, then shapes the encoder
  entropy_weight: 0.05
