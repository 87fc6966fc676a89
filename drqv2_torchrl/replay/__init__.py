"""A replay buffer that stores each render once and gathers n-step windows when sampling."""

from drqv2_torchrl.replay.buffer import make_replay_buffer
from drqv2_torchrl.replay.sampler import UniformWindowSampler
from drqv2_torchrl.replay.storage import WindowStorage
from drqv2_torchrl.replay.writer import EpisodeWriter

__all__ = ["EpisodeWriter", "UniformWindowSampler", "WindowStorage", "make_replay_buffer"]
