# @package _global_
# Smaller settings for CPUs. They are not the paper's, and runs are labelled so.
preset: quick

render: ${by_obs:${task:quick_render,raycast},plain}
image_size: 64
action_repeat: 4

train:
  frames: ${task:quick_frames,200000}
  seed_frames: 2000

eval:
  every_frames: 5000
  episodes: 3
  video_size: 192

checkpoint:
  every_frames: 5000
