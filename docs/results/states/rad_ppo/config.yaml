env: cartpole_swingup
obs: state
preset: paper
seed: 1
device: auto
precision: auto
render: exact
image_size: 84
frame_stack: 3
action_repeat: 8
episode_frames: null
aug: []
agent:
  lr: 0.0003
  batch_size: 128
  discount: 0.99
  reward_scale: 0.05
  conv_strides:
  - 2
  - 1
  - 1
  - 1
  center_pixels: true
  feature_dim: 50
  trunk_tanh: true
  hidden_dim: 256
  name: rad_ppo
  rollout_steps: 2048
  epochs: 10
  gae_lambda: 0.95
  clip: 0.2
  value_weight: 0.5
  entropy_weight: 0.0
  max_grad_norm: 0.5
  initial_std: 0.6
train:
  frames: 1000000
  seed_frames: 0
  num_envs: 1
  cuda_graphs: true
  compile: false
  worker_timeout_seconds: 600.0
replay:
  capacity: 1000000
  storage: auto
eval:
  every_frames: 100000
  episodes: 10
  workers: auto
  video: auto
  video_size: 256
checkpoint:
  every_frames: 100000
  every_minutes: 10.0
  keep: 2
log:
  wandb_project: null
