"""The transforms from a simulator's frames to stacks of renders. Their order saves renders."""

from collections.abc import Callable

import numpy as np
import torch
from tensordict import TensorDictBase
from torchrl.data import Bounded, Composite, TensorSpec, Unbounded
from torchrl.envs import CatFrames, Transform

from drqv2_torchrl.keys import PIXELS


class ActionRepeat(Transform):
    """Plays each action for `frames` frames and sums their rewards, in float32.

    Unlike `FrameSkipTransform`, it stops at the episode's end. It must be the first transform.
    """

    def __init__(self, frames: int) -> None:
        super().__init__()
        self.frames = frames

    def transform_reward_spec(self, reward_spec: Composite) -> TensorSpec:
        return reward_spec.set("reward", Unbounded(reward_spec["reward"].shape))

    def _reset(
        self, tensordict: TensorDictBase, tensordict_reset: TensorDictBase
    ) -> TensorDictBase:
        env = self.parent.base_env
        if len(self.parent.transform) or env.batch_size:
            raise ValueError("ActionRepeat must be the first transform of an unbatched environment")
        self._play, self._state_keys = env._step, env.state_keys
        return tensordict_reset

    def _step(self, tensordict: TensorDictBase, next_tensordict: TensorDictBase) -> TensorDictBase:
        total = next_tensordict.get("reward").item()
        for _ in range(self.frames - 1):
            if next_tensordict.get("done"):
                break
            if self._state_keys:  # Such an environment is handed its state with each action.
                tensordict = tensordict.copy().update(next_tensordict.select(*self._state_keys))
            next_tensordict = self._play(tensordict)
            total += next_tensordict.get("reward").item()
        return next_tensordict.set("reward", torch.from_numpy(np.array([total], np.float32)))


class Render(Transform):
    """Adds `"pixels"`, uint8 `[3 × images, size, size]`, from one call of `draw(size)` a step."""

    def __init__(self, draw: Callable[[int], np.ndarray], size: int, images: int = 1) -> None:
        super().__init__()
        self.draw, self.size, self.images = draw, size, images

    def transform_observation_spec(self, observation_spec: Composite) -> TensorSpec:
        shape = (3 * self.images, self.size, self.size)
        return observation_spec.set(PIXELS, Bounded(0, 255, shape, dtype=torch.uint8))

    def _reset(
        self, tensordict: TensorDictBase, tensordict_reset: TensorDictBase
    ) -> TensorDictBase:
        return self._call(tensordict_reset)

    def _call(self, next_tensordict: TensorDictBase) -> TensorDictBase:
        if next_tensordict.get("diverged", False):  # There is no sound pose to draw.
            image = np.zeros((3 * self.images, self.size, self.size), np.uint8)
        else:
            image = self.draw(self.size).transpose(2, 0, 1).copy()
        return next_tensordict.set(PIXELS, torch.from_numpy(image))


class CatRenders(CatFrames):
    """`CatFrames` for `"pixels"`, without the index arithmetic that takes most of its step."""

    def __init__(self, count: int) -> None:
        super().__init__(N=count, dim=-3, in_keys=[PIXELS], padding="same")

    def _step(self, tensordict: TensorDictBase, next_tensordict: TensorDictBase) -> TensorDictBase:
        buffer = self._buffers[f"_cat_buffers_{PIXELS}"]
        if not (buffer.is_cpu and buffer.dtype == torch.uint8):
            return super()._step(tensordict, next_tensordict)
        kept, render = buffer.numpy(), next_tensordict.get(PIXELS).numpy(force=True)
        kept[:] = stack = np.concatenate([kept[len(render) :], render])
        return next_tensordict.set(PIXELS, torch.from_numpy(stack))
