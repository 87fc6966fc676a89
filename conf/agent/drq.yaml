# @package _global_
defaults:
  - drqv2
  - _self_

train:
  seed_frames: ${frames:${agent.random_steps}}

replay:
  capacity: ${task:replay_capacity,100000}

agent:
  name: drq
  lr: ${task:lr,1e-3}
  batch_size: ${task:batch_size,128}
  center_pixels: false
  base: sac
  nstep: ${task:nstep,1}
  random_steps: 1000
  update_every_steps: 1
  actor_every_updates: 2
  views: 2
  target_encoder: true
  reencode_for_actor: true
  temperature:
    lr: 1e-3
