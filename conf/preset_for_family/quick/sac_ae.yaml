# @package _global_
defaults:
  - /preset_for_family/quick/drq
  - _self_
