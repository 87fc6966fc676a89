# @package _global_
agent:
  conv_strides: [2, 2, 1]
  hidden_dim: 256
  batch_size: 64
  discount: 0.98
