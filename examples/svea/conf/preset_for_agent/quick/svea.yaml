# @package _global_
train:
  frames: 200000 # on every task, since DrQ-v2's 50,000 for cartpole_balance are too few
