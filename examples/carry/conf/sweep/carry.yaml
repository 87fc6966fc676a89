# @package hydra.sweeper.params
env: gym:carry:Carry-v0
obs: both
agent: mrq
preset: quick
action_repeat: "1"
agent.discount: "0.95" # The expert needs about 15 steps.
agent.noise.start: "0.6" # The preset's noise would outlast so short a run.
agent.noise.steps: "3000"
agent.saturation_penalty: "0.01"
agent.feature_dim: "128"
agent.model_lr: "0.001"
agent.weights.contrastive: "0.5"
agent.weights.reward: "0.1"
train.frames: "4000"
train.seed_frames: "500"
eval.every_frames: "500"
eval.episodes: "20"
replay.demos: demos,null
seed: 1,2,3
