"""A replay buffer that stores each render once, and gathers transitions or sequences from them."""

from typing import Any

from torchrl.data import ImmutableDatasetWriter, TensorDictReplayBuffer

from drqv2_torchrl.replay.mixing import MixIn
from drqv2_torchrl.replay.samplers import (
    FadingWindowSampler,
    PriorityWindowSampler,
    UniformWindowSampler,
)
from drqv2_torchrl.replay.storage import Sequences, WindowStorage
from drqv2_torchrl.replay.writer import EpisodeWriter

__all__ = [
    "EpisodeWriter",
    "FadingWindowSampler",
    "MixIn",
    "PriorityWindowSampler",
    "Sequences",
    "UniformWindowSampler",
    "WindowStorage",
    "make_replay_buffer",
    "make_sequence_buffer",
]


def make_replay_buffer(
    storage: WindowStorage, sampler: UniformWindowSampler | None = None, **options: Any
) -> TensorDictReplayBuffer:
    """A buffer to `extend` with a collector's output. `options` go to TorchRL's constructor."""
    sampler = sampler or UniformWindowSampler()
    return TensorDictReplayBuffer(
        storage=storage, sampler=sampler, writer=EpisodeWriter(), collate_fn=_as_it_is, **options
    )


def make_sequence_buffer(replay: TensorDictReplayBuffer, **options: Any) -> TensorDictReplayBuffer:
    """A buffer that reads the same windows, with the same priorities, as whole sequences.

    It has the replay's batch size and transform, unless `options` give others.
    """
    options = {"batch_size": replay.batch_size, "transform": replay.transform.clone()} | options
    return TensorDictReplayBuffer(
        storage=Sequences(replay.storage),
        sampler=replay.sampler,
        writer=ImmutableDatasetWriter(),
        collate_fn=_as_it_is,
        **options,
    )


def _as_it_is(batch: Any) -> Any:
    return batch
