# @package _global_
defaults:
  - /preset_for_family/quick/mrq
  - _self_
