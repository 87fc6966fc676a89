env: cartpole_balance
obs: pixels
preset: quick
seed: 1
device: auto
precision: auto
render: plain
camera: auto
image_size: 64
frame_stack: 3
action_repeat: 4
episode_frames: null
aug:
- crop
train:
  frames: 100000
  seed_frames: 2000
  num_envs: 1
  cuda_graphs: true
  compile: false
  worker_timeout_seconds: 600.0
replay:
  capacity: 100000
  storage: auto
eval:
  every_frames: 5000
  episodes: 3
  workers: 0
  video: false
  video_size: 192
checkpoint:
  every_frames: 5000
  every_minutes: 10.0
  keep: 2
log:
  wandb_project: null
agent:
  name: curl
  _target_: drqv2_torchrl.agents.CURL
  family: curl
  lr: 0.001
  conv_strides:
  - 2
  - 2
  - 1
  center_pixels: false
  feature_dim: 50
  trunk_tanh: false
  hidden_dim: 256
  batch_size: 64
  discount: 0.98
  reward_scale: 1.0
  nstep: 3
  random_steps: 500
  update_every_steps: 1
  tau: 0.05
  trunk_tau: 0.05
  saturation_penalty: 0.0
  temperature:
    initial: 0.1
    lr: 0.0001
    beta1: 0.5
  actor_every_updates: 2
  encoder_lr: 0.001
