env: cartpole_balance
env_kwargs: {}
obs: pixels
init_from: null
preset: small
seed: 1
device: auto
precision: auto
render: raycast
camera: auto
image_size: 42
frame_stack: 3
action_repeat: 4
episode_frames: null
aug:
- name: crop
  margin: 4
train:
  frames: 60000
  seed_frames: 2000
  num_envs: 1
  cuda_graphs: true
  compile: false
  worker_timeout_seconds: 600.0
replay:
  capacity: 10000
  storage: auto
  demos: null
  demo_share: 0.25
eval:
  every_frames: 10000
  episodes: 10
  workers: 0
  video: false
  video_size: 256
checkpoint:
  every_frames: 100000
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
  center_pixels: mean
  feature_dim: 50
  trunk_tanh: false
  hidden_dim: 256
  batch_size: 32
  discount: 0.98
  reward_scale: 0.25
  nstep: 1
  random_steps: 500
  update_every_steps: 1
  tau: 0.03
  trunk_tau: 0.05
  saturation_penalty: 0.01
  temperature:
    initial: 0.01
    lr: 0.001
    beta1: 0.5
  actor_every_updates: 2
  encoder_lr: 0.001
