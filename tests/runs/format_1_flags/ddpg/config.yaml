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
- shift
agent:
  lr: 0.001
  batch_size: 8
  discount: 0.99
  reward_scale: 1.0
  conv_strides:
  - 3
  - 3
  center_pixels: true
  feature_dim: 4
  trunk_tanh: true
  hidden_dim: 8
  name: drqv2
  base: ddpg
  nstep: 3
  random_steps: 20
  update_every_steps: 2
  actor_every_updates: 3
  views: 2
  tau: 0.2
  trunk_tau: 0.1
  target_encoder: true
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
  frames: 100
  seed_frames: 40
  num_envs: 1
  cuda_graphs: true
  compile: false
  worker_timeout_seconds: 600.0
replay:
  capacity: 70
  storage: auto
eval:
  every_frames: 10000
  episodes: 0
  workers: auto
  video: auto
  video_size: 256
checkpoint:
  every_frames: 100000
  every_minutes: 10.0
  keep: 1
log:
  wandb_project: null
