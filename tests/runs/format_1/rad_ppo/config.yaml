env: cartpole_swingup
obs: pixels
preset: paper
seed: 1
device: cpu
precision: float32
render: plain
image_size: 16
frame_stack: 3
action_repeat: 2
episode_frames: 50
aug:
- crop
agent:
  lr: 0.01
  batch_size: 8
  discount: 0.99
  reward_scale: 0.05
  conv_strides:
  - 3
  - 3
  center_pixels: true
  feature_dim: 8
  trunk_tanh: true
  hidden_dim: 16
  name: rad_ppo
  rollout_steps: 32
  epochs: 2
  gae_lambda: 0.95
  clip: 0.2
  value_weight: 0.5
  entropy_weight: 0.0
  max_grad_norm: 0.5
  initial_std: 0.6
train:
  frames: 230
  seed_frames: 40
  num_envs: 1
  cuda_graphs: true
  compile: false
  worker_timeout_seconds: 600.0
replay:
  capacity: 70
  storage: auto
eval:
  every_frames: 200
  episodes: 1
  workers: 0
  video: false
  video_size: 256
checkpoint:
  every_frames: 100000
  every_minutes: 10.0
  keep: 1
log:
  wandb_project: null
