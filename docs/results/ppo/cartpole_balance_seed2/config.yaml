env: cartpole_balance
obs: pixels
preset: quick
seed: 2
device: auto
precision: auto
render: plain
image_size: 64
frame_stack: 3
action_repeat: 8
episode_frames: null
aug:
- name: crop
  margin: 2
agent:
  lr: 0.001
  batch_size: 64
  discount: 0.9
  reward_scale: 0.04
  conv_strides:
  - 2
  - 2
  - 2
  - 2
  center_pixels: true
  feature_dim: 50
  trunk_tanh: true
  hidden_dim: 64
  name: rad_ppo
  rollout_steps: 1024
  epochs: 8
  gae_lambda: 0.6
  clip: 0.1
  value_weight: 50.0
  entropy_weight: 0.05
  max_grad_norm: 0.5
  initial_std: 0.6
train:
  frames: 1000000
  seed_frames: 2000
  num_envs: 1
  cuda_graphs: true
  compile: false
  worker_timeout_seconds: 600.0
replay:
  capacity: 1000000
  storage: auto
eval:
  every_frames: 50000
  episodes: 3
  workers: auto
  video: false
  video_size: 192
checkpoint:
  every_frames: 50000
  every_minutes: 10.0
  keep: 2
log:
  wandb_project: null
