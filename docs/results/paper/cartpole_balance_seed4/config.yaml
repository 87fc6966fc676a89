env: cartpole_balance
obs: pixels
preset: paper
seed: 4
device: auto
precision: auto
render: exact
image_size: 84
frame_stack: 3
action_repeat: 2
episode_frames: null
aug:
- shift
agent:
  lr: 0.0001
  batch_size: 256
  discount: 0.99
  reward_scale: 1.0
  conv_strides:
  - 2
  - 1
  - 1
  - 1
  center_pixels: true
  feature_dim: 50
  trunk_tanh: true
  hidden_dim: 1024
  name: drqv2
  base: ddpg
  nstep: 3
  random_steps: 2000
  update_every_steps: 2
  actor_every_updates: 1
  views: 1
  tau: 0.01
  trunk_tau: 0.01
  target_encoder: false
  reencode_for_actor: false
  saturation_penalty: 0.0
  noise:
    start: 1.0
    end: 0.1
    steps: 100000
    clip: 0.3
  temperature:
    initial: 0.1
    lr: 0.0001
    beta1: 0.9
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
eval:
  every_frames: 10000
  episodes: 10
  workers: auto
  video: false
  video_size: 256
checkpoint:
  every_frames: 100000
  every_minutes: 10.0
  keep: 2
log:
  wandb_project: null
