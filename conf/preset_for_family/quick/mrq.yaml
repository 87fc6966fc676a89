# @package _global_
aug: ${by_obs:[{name:shift,pad:1}],none}
image_size: 32
action_repeat: ${task:quick_repeat,${task:action_repeat,2}}

agent:
  lr: 6e-4
  model_lr: 2e-3
  batch_size: 64
  discount: 0.98
  reward_scale: ${per_frame:2} # 2 / action_repeat
  nstep: ${task:quick_nstep,3}
  horizon: 3
  random_steps: 500
  target_every_updates: 50
  saturation_penalty: 0.001 # Under sparse rewards, a larger one pulls all actions to zero.
  conv_strides: [2, 2]
  conv_channels: 16
  center_pixels: mean # Without it, a small body on a still background gets one code for all poses.
  feature_dim: 256
  action_feature_dim: 64
  model_hidden_dim: 192
  hidden_dim: 192
  noise:
    start: 1.0
    steps: 15000
  weights:
    reward: 1.0
    contrastive: 1.0
