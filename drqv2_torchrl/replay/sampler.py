"""Uniform sampling that a CUDA graph can capture."""

import torch
from torchrl.data import RandomSampler

from drqv2_torchrl.replay.storage import WindowStorage


class UniformWindowSampler(RandomSampler):
    """Draws windows with replacement, reading their count on the storage's own device."""

    def sample(self, storage: WindowStorage, batch_size: int) -> tuple[torch.Tensor, dict]:
        if not len(storage):
            raise RuntimeError("the replay holds no complete window yet")
        draws = torch.randint(2**62, (batch_size,), generator=self._rng, device=storage.device)
        return draws % storage.count, {}
