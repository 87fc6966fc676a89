# @package _global_
defaults:
  - /preset_for_family/quick/drq
  - _self_

image_size: 48 # The decoder makes each pixel dearer.
