# @package _global_
# All compared agents get these values. What defines each method stays as in its paper.
agent:
  lr: 1e-3
  batch_size: 32
  discount: 0.98
  reward_scale: ${per_frame:1} # 1 / action_repeat
  random_steps: 500
  update_every_steps: 1
  tau: 0.03
  trunk_tau: 0.05
  saturation_penalty: 0.01
  conv_strides: [2, 2, 1]
  center_pixels: mean # Without it, RAD had hardly begun to learn halfway through the budget.
  hidden_dim: 256
  temperature:
    initial: 0.01 # From 0.1, entropy would outweigh the rewards for the whole short run.
    lr: 1e-3
