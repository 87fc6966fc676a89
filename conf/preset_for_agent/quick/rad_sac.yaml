# @package _global_
defaults:
  - quick/drq@_global_
