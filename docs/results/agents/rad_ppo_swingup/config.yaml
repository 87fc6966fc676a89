env: cartpole_swingup
obs: pixels
preset: quick
seed: 1
device: auto
precision: auto
render: plain
image_size: 64
frame_stack: 3
action_repeat: 4
episode_frames: null
aug:
- crop
agent:
  lr: 0.0003
  batch_size: 64
  discount: 0.98
  reward_scale: 0.05
  conv_strides:
  - 2
  - 2
  - 1
  center_pixels: true
  feature_dim: 50
  trunk_tanh: true
  hidden_dim: 256
  name: rad_ppo
  rollout_steps: 1024
  epochs: 4
  gae_lambda: 0.95
  clip: 0.2
  value_weight: 0.5
  entropy_weight: 0.0
  max_grad_norm: 0.5
  initial_std: 0.6
train:
  frames: 360000
  seed_frames: 2000
  num_envs: 1
  cuda_graphs: true
  compile: false
  worker_timeout_seconds: 600.0
replay:
  capacity: 1000000
  storage: auto
eval:
  every_frames: 40000
  episodes: 5
  workers: auto
  video: false
  video_size: 192
checkpoint:
  every_frames: 100000
  every_minutes: 10.0
  keep: 2
log:
  wandb_project: null
