# @package _global_
agent:
  nstep: 3
  tau: 0.05
  trunk_tau: 0.05
  random_steps: 500
