env: cheetah_run
env_kwargs: {}
obs: pixels
init_from: null
preset: small
seed: 3
device: auto
precision: auto
render: raycast
camera: auto
image_size: 42
frame_stack: 3
action_repeat: 4
episode_frames: null
aug:
- name: shift
  pad: 1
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
  name: drqv2
  _target_: drqv2_torchrl.agents.DrQv2
  family: drqv2
  lr: 0.001
  conv_strides:
  - 2
  - 2
  - 1
  center_pixels: mean
  feature_dim: 50
  trunk_tanh: true
  hidden_dim: 256
  batch_size: 32
  discount: 0.98
  reward_scale: 0.25
  nstep: 5
  random_steps: 500
  update_every_steps: 1
  tau: 0.03
  trunk_tau: 0.05
  saturation_penalty: 0.01
  base: ddpg
  noise:
    start: 1.0
    end: 0.1
    steps: 5000
    clip: 0.3
