env: cartpole_balance
env_kwargs: {}
obs: pixels
init_from: null
preset: quick
seed: 9
device: auto
precision: auto
render: raycast
camera: auto
image_size: 64
frame_stack: 3
action_repeat: 4
episode_frames: null
aug:
- shift
train:
  frames: 20000
  seed_frames: 4000
  num_envs: 1
  cuda_graphs: true
  compile: false
  worker_timeout_seconds: 600.0
replay:
  capacity: 1000000
  storage: auto
  demos: null
  demo_share: 0.25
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
  name: drqv2_loaders
  _target_: loaders.DrQv2WithLoaders
  family: drqv2
  lr: 0.0005
  conv_strides:
  - 2
  - 2
  - 1
  center_pixels: true
  feature_dim: 50
  trunk_tanh: true
  hidden_dim: 256
  batch_size: 64
  discount: 0.98
  reward_scale: 0.25
  nstep: 3
  random_steps: 500
  update_every_steps: 1
  tau: 0.03
  trunk_tau: 0.03
  saturation_penalty: 0.01
  base: ddpg
  noise:
    start: 1.0
    end: 0.1
    steps: 8000
    clip: 0.3
