env: cup_catch
env_kwargs: {}
obs: pixels
init_from: null
preset: quick
seed: 6
device: auto
precision: auto
render: raycast
camera: auto
image_size: 32
frame_stack: 3
action_repeat: 4
episode_frames: null
aug:
- name: shift
  pad: 1
train:
  frames: 130000
  seed_frames: 2000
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
  name: mrq
  _target_: drqv2_torchrl.agents.MRQ
  family: mrq
  batch_size: 64
  discount: 0.98
  reward_scale: 0.5
  nstep: 3
  random_steps: 500
  update_every_steps: 1
  lr: 0.0006
  model_lr: 0.002
  weight_decay: 0.01
  critic_max_grad_norm: null
  saturation_penalty: 0.001
  normalise_rewards: false
  horizon: 3
  target_every_updates: 50
  conv_strides:
  - 2
  - 2
  conv_channels: 16
  center_pixels: mean
  feature_dim: 256
  action_feature_dim: 64
  model_hidden_dim: 192
  hidden_dim: 192
  noise:
    start: 1.0
    end: 0.2
    steps: 15000
    clip: 0.3
  weights:
    dynamics: 1.0
    reward: 1.0
    contrastive: 1.0
    termination: 0.0
  priority:
    exponent: 0.4
    fading: 0.9999
    fading_floor: 0.1
