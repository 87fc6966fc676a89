"""Independent seeds from one, and the state of the global random generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
import torch


class Stream(IntEnum):
    """What a derived seed is for. The numbers are part of every run's results."""

    AGENT = 0
    TRAIN_EPISODE = 1
    EVAL_EPISODE = 2
    TEST_EPISODE = 3
    OPENING = 4


def derive_seed(seed: int, stream: Stream, *counters: int) -> int:
    sequence = np.random.SeedSequence(seed, spawn_key=(stream, *counters))
    return int(sequence.generate_state(1)[0])


def seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def generator_states(device: torch.device) -> dict[str, Any]:
    numpy_state: Any = np.random.get_state(legacy=False)
    numpy_state["state"]["key"] = numpy_state["state"]["key"].tolist()
    version, python_key, gauss = random.getstate()
    states = {
        "python": [version, list(python_key), gauss],
        "numpy": numpy_state,
        "cpu": torch.get_rng_state(),
    }
    if device.type == "cuda":
        states["cuda"] = torch.cuda.get_rng_state(device)
    return states


def restore_generators(states: dict[str, Any], device: torch.device) -> None:
    version, python_key, gauss = states["python"]
    random.setstate((version, tuple(python_key), gauss))
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["cpu"])
    if device.type == "cuda" and "cuda" in states:
        torch.cuda.set_rng_state(states["cuda"], device)


@contextmanager
def generators_kept(device: torch.device) -> Iterator[None]:
    """Undo whatever the block draws, so that it cannot change training."""
    states = generator_states(device)
    try:
        yield
    finally:
        restore_generators(states, device)
