"""A simulator as a TorchRL environment, with the action repeat below the renderer."""

from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from drqv2_torchrl.envs.simulator import SimulationDivergedError, Simulator
from drqv2_torchrl.keys import ACTION, PIXELS, STATE


class RepeatedEnv(EnvBase):
    """Takes actions in [-1, 1], plays each for `action_repeat` frames, then observes once.

    It observes `"pixels"` (uint8, `[3, size, size]`) or, with no `render_size`, `"observation"`.
    A diverged simulation truncates the episode and sets `"diverged"`.
    """

    def __init__(
        self, simulator: Simulator, action_repeat: int, episode_frames: int, render_size: int | None
    ) -> None:
        super().__init__()
        self.simulator = simulator
        self.action_repeat = action_repeat
        self.episode_frames = episode_frames
        self._render_size = render_size
        self._next_seed: int | None = None
        self._frame = 0

        if render_size is None:
            simulator.reset(0)
            self.observation_key, observed = STATE, Unbounded(simulator.state().shape)
        else:
            shape = (3, render_size, render_size)
            self.observation_key, observed = PIXELS, Bounded(0, 255, shape, dtype=torch.uint8)
        flag = Categorical(2, (1,), dtype=torch.bool)
        self.observation_spec = Composite({self.observation_key: observed, "diverged": flag})
        self.action_spec = Bounded(-1.0, 1.0, simulator.action_low.shape)
        self.reward_spec = Unbounded((1,))
        self.done_spec = Composite(
            {key: flag.clone() for key in ("done", "terminated", "truncated")}
        )

    def play(self, action: np.ndarray) -> tuple[float, bool, bool]:
        """One step without observing: its summed reward, terminated and truncated."""
        low, high = self.simulator.action_low, self.simulator.action_high
        scaled = low + (high - low) / 2 * (action.clip(-1, 1).astype(np.float64) + 1)
        total = 0.0
        for _ in range(self.action_repeat):
            reward, terminated, truncated = self.simulator.step(scaled)
            total += reward
            self._frame += 1
            truncated = truncated or self._frame >= self.episode_frames
            if terminated or truncated:
                break
        return total, terminated, truncated and not terminated

    def close(self, *, raise_if_closed: bool = True) -> None:
        if not self.is_closed:
            self.simulator.close()
        super().close(raise_if_closed=raise_if_closed)

    def _set_seed(self, seed: int | None) -> None:
        self._next_seed = seed

    def _reset(self, tensordict: TensorDictBase | None = None, **kwargs: Any) -> TensorDictBase:
        self.simulator.reset(self._next_seed)
        self._next_seed, self._frame, self.is_closed = None, 0, False
        self._observed = self._observe()
        return self._entries(terminated=False, truncated=False, diverged=False)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        diverged = False
        try:
            reward, terminated, truncated = self.play(tensordict.get(ACTION).numpy(force=True))
            self._observed = self._observe()
        except SimulationDivergedError:
            reward, terminated, truncated, diverged = 0.0, False, True, True
        reward_entry = torch.from_numpy(np.array([reward], np.float32))
        return self._entries(terminated, truncated, diverged, reward=reward_entry)

    def _observe(self) -> torch.Tensor:
        if self._render_size is None:
            return torch.from_numpy(self.simulator.state().astype(np.float32))
        return torch.from_numpy(self.simulator.render(self._render_size).transpose(2, 0, 1).copy())

    def _entries(
        self, terminated: bool, truncated: bool, diverged: bool, **entries: torch.Tensor
    ) -> TensorDictBase:
        flags = {
            "done": terminated or truncated,
            "terminated": terminated,
            "truncated": truncated,
            "diverged": diverged,
        }
        entries |= {name: torch.from_numpy(np.array([flag])) for name, flag in flags.items()}
        return TensorDict({self.observation_key: self._observed, **entries}, batch_size=())
