"""The least that an environment must offer, frame by frame."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np


class Outcome(NamedTuple):
    reward: float
    terminated: bool
    truncated: bool


class SimulationDivergedError(Exception):
    """The physics blew up; the episode cannot go on."""


class Simulator(ABC):
    """Steps without rendering, so that an action repeat costs one render."""

    action_low: np.ndarray
    action_high: np.ndarray
    episode_frames: int | None
    """The time limit, where it is known."""

    @abstractmethod
    def reset(self, seed: int | None) -> None:
        """Start an episode. With a seed, it depends on nothing else."""

    @abstractmethod
    def step(self, action: np.ndarray) -> Outcome:
        """Play one frame with an action within the task's own bounds."""

    @abstractmethod
    def state(self) -> np.ndarray:
        """The observation as one vector."""

    @abstractmethod
    def render(self, size: int) -> np.ndarray:
        """A uint8 image shaped `[size, size, 3]`, valid until the next call."""

    @abstractmethod
    def close(self) -> None: ...
