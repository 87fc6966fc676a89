"""The episodes in progress."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from tensordict import TensorDictBase

from drqv2_torchrl.envs.training import Position
from drqv2_torchrl.keys import ACTION, DIVERGED, DONE, REWARD


class FinishedEpisode(NamedTuple):
    number: int
    episode_return: float
    steps: int


class Episodes:
    """Each environment's position and return so far, and counts over all of them."""

    def __init__(self, count: int, observation_key: str) -> None:
        self.positions = [Position() for _ in range(count)]
        self.finished = self.diverged = 0
        self.last_observations: torch.Tensor | None = None
        self._returns = [0.0] * count
        self._key = observation_key

    def observe(self, transitions: TensorDictBase) -> Iterator[FinishedEpisode]:
        """Follow one step of each environment."""
        count = len(self.positions)
        self.last_observations = transitions.get(("next", self._key)).flatten(
            0, transitions.ndim - 1
        )
        self.diverged += int(transitions.get(DIVERGED).numpy().sum())
        columns = (
            transitions.get(key).numpy().reshape(count, -1) for key in (ACTION, REWARD, DONE)
        )
        for index, (action, reward, done) in enumerate(zip(*columns, strict=True)):
            actions = self.positions[index].actions
            actions.append(action.copy())
            self._returns[index] += reward.item()
            if done.item():
                self.finished += 1
                episode = FinishedEpisode(self.finished, self._returns[index], len(actions))
                self.start_next(index)
                yield episode

    def start_next(self, index: int) -> None:
        self.positions[index] = Position(self.positions[index].episode + 1)
        self._returns[index] = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {
            "episodes": [position.episode for position in self.positions],
            "actions": [torch.from_numpy(np.array(p.actions, np.float32)) for p in self.positions],
            "returns": list(self._returns),
            "last_observations": self.last_observations,
            "finished": self.finished,
            "diverged": self.diverged,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.positions = [
            Position(episode, list(actions.numpy()))
            for episode, actions in zip(state["episodes"], state["actions"], strict=True)
        ]
        self._returns, self.last_observations = state["returns"], state["last_observations"]
        self.finished, self.diverged = state["finished"], state["diverged"]
