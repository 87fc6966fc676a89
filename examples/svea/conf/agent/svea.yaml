# @package _global_
defaults:
  - drqv2 # all of DrQ-v2's settings, for each task and preset too
  - _self_

agent:
  name: svea
  _target_: svea.SVEA
  strong_weight: 0.5 # the strongly augmented copy's share of the critic's loss
