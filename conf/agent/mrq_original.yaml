# @package _global_
# MR.Q as first published, without DR.Q's changes.
defaults:
  - mrq
  - _self_
  - override /family: mrq_original

agent:
  name: mrq_original
  family: mrq_original
  model_lr: 1e-4
  weight_decay: 1e-4
  normalise_rewards: true
  critic_max_grad_norm: 20
  saturation_penalty: 1e-5
  model_hidden_dim: 512
  weights:
    contrastive: 0.0
    termination: 0.1
  priority:
    fading: 1.0
