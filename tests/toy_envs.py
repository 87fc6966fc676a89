"""Small TorchRL environments, for `env=factory:toy_envs.NAME`."""

import numpy as np
import torch
from tensordict import TensorDict
from torchrl.data import Bounded, Composite, Unbounded
from torchrl.envs import EnvBase

EPISODE_STEPS = 20


class Tint(EnvBase):
    """Name the faint red-green tint of a noisy image. Each step has a new one.

    Random features mostly see the noise, so a narrow encoder has to learn. A step pays
    1 - |action - tint|: at most 20 an episode, and 12 for the best constant action.
    """

    def __init__(self):
        super().__init__()
        self.observation_spec = Composite(
            pixels=Bounded(0, 255, (16, 16, 3), dtype=torch.uint8), observation=Unbounded((1,))
        )
        self.action_spec = Bounded(-1.0, 1.0, (1,))
        self._set_seed(0)

    def _set_seed(self, seed):
        self.random = np.random.default_rng(seed)

    def _show(self):
        self.tint = self.random.choice([-0.8, 0.8]) * self.random.uniform()
        shared, blue = self.random.uniform(32, 224, (2, 4, 4)).repeat(4, 1).repeat(4, 2)
        image = np.stack([shared + 16 * self.tint, shared - 16 * self.tint, blue], axis=-1)
        pixels = torch.from_numpy(image.round().astype(np.uint8))
        return TensorDict(pixels=pixels, observation=torch.tensor([self.tint], dtype=torch.float32))

    def _reset(self, tensordict=None):
        self.steps = 0
        return self._show()

    def _step(self, tensordict):
        self.steps += 1
        reward = self.pay(1 - (tensordict["action"] - self.tint).abs())
        done = torch.tensor([self.steps == EPISODE_STEPS])
        ending = {"done": done, "terminated": torch.tensor([False])}
        return self._show().update({"reward": reward, **ending})

    def pay(self, reward):
        return reward


class LateTint(Tint):
    """Pays each reward one step late, as a replay that misaligned them would."""

    owed = torch.zeros(1)

    def pay(self, reward):
        paid, self.owed = self.owed, reward
        return paid


class NanTint(Tint):
    """Its rewards stop being numbers after a hundred steps."""

    paid, late_factor = 0, torch.nan

    def pay(self, reward):
        self.paid += 1
        return reward if self.paid <= 100 else reward * self.late_factor


class HugeTint(NanTint):
    """Its rewards stay finite, but their squares do not."""

    late_factor = 1e30


class UnseededTint(Tint):
    """The same actions never lead to the same place."""

    def _set_seed(self, seed):
        self.random = np.random.default_rng()
