env: gym:Hopper-v5
env_kwargs: {}
obs: state
init_from: null
preset: paper
seed: 2
device: auto
precision: auto
render: exact
camera: auto
image_size: 84
frame_stack: 3
action_repeat: 1
episode_frames: null
aug: []
train:
  frames: 30000
  seed_frames: 1000
  num_envs: 1
  cuda_graphs: true
  compile: false
  worker_timeout_seconds: 600.0
replay:
  capacity: 100000
  storage: auto
  demos: null
  demo_share: 0.25
eval:
  every_frames: 5000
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
  name: rad_sac
  _target_: drqv2_torchrl.agents.SAC
  family: rad_sac
  lr: 0.001
  conv_strides:
  - 2
  - 1
  - 1
  - 1
  center_pixels: false
  feature_dim: 50
  trunk_tanh: false
  hidden_dim: 256
  batch_size: 128
  discount: 0.99
  reward_scale: 1.0
  nstep: 1
  random_steps: 1000
  update_every_steps: 1
  tau: 0.01
  trunk_tau: 0.05
  saturation_penalty: 0.0
  temperature:
    initial: 0.1
    lr: 0.0001
    beta1: 0.5
  actor_every_updates: 2
