# @package _global_
aug: ${by_obs:shift,none}

train:
  seed_frames: 4000

agent:
  name: drqv2
  lr: ${task:lr,1e-4}
  batch_size: ${task:batch_size,256}
  discount: 0.99
  reward_scale: 1.0
  conv_strides: [2, 1, 1, 1]
  center_pixels: true
  feature_dim: ${task:feature_dim,50}
  trunk_tanh: true
  hidden_dim: 1024

  base: ddpg # or sac
  nstep: ${task:nstep,3}
  random_steps: 2000
  update_every_steps: 2
  actor_every_updates: 1 # the targets move with the actor
  views: 1 # augmented views of each observation in the critic's loss
  tau: 0.01 # for the Q heads
  trunk_tau: 0.01 # for the critic's trunk and, if it has a target, the encoder
  target_encoder: false
  reencode_for_actor: false
  saturation_penalty: 0.0

  noise: # base: ddpg
    start: 1.0
    end: 0.1
    steps: ${task:noise_steps}
    clip: 0.3
  temperature: # base: sac
    initial: 0.1
    lr: 1e-4
    beta1: 0.9
