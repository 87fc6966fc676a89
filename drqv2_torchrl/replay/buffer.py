"""The replay's parts, put together."""

from typing import Any

from torchrl.data import TensorDictReplayBuffer

from drqv2_torchrl.replay.sampler import UniformWindowSampler
from drqv2_torchrl.replay.storage import WindowStorage
from drqv2_torchrl.replay.writer import EpisodeWriter


def make_replay_buffer(storage: WindowStorage, **options: Any) -> TensorDictReplayBuffer:
    """A buffer to `extend` with a collector's output. `options` go to TorchRL's constructor."""
    return TensorDictReplayBuffer(
        storage=storage,
        sampler=UniformWindowSampler(),
        writer=EpisodeWriter(),
        collate_fn=lambda batch: batch,
        **options,
    )
