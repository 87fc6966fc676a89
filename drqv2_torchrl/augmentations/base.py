"""What every augmentation has in common."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import ConfigDict, validate_call
from tensordict import TensorDictBase
from torch import Tensor
from torchrl.envs import Transform

from drqv2_torchrl.keys import OBSERVATION_KEYS

Draw = tuple[Tensor, ...]
Keys = Sequence[str | tuple[str, ...]] | None

check_parameters = validate_call(config=ConfigDict(allow_inf_nan=False))
"""Decorates an `__init__` so that its arguments must fit their annotations."""


class Augmentation(Transform):
    """A batched random transform of an observation and of the next one.

    A subclass defines `draw` and `apply_draw` for batches shaped `[B, C, H, W]` (pixels, with
    stacked RGB frames along `C`) or `[B, D]` (states). Neither may synchronise with the host, so
    that a CUDA graph can capture them.

    By default the transform acts on the observation and, where present, on its `"next"` entry.
    """

    observes: ClassVar[Literal["pixels", "state"]] = "pixels"
    shares_draw: ClassVar[bool] = False
    """Whether the current and the next observation get the same draw."""

    def __init__(self, in_keys: Keys = None) -> None:
        key = OBSERVATION_KEYS[self.observes]
        keys = [key, ("next", key)] if in_keys is None else list(in_keys)
        super().__init__(in_keys=keys, out_keys=keys)

    def draw(self, observations: Tensor) -> Draw:
        """Random parameters for each sample, on the batch's device."""
        raise NotImplementedError

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        """The augmented batch, of the same type. The input is left as it is."""
        raise NotImplementedError

    def for_acting(self, observations: Tensor) -> Tensor:
        """The deterministic counterpart, used for acting, evaluation and export."""
        return observations

    def render_size(self, image_size: int) -> int:
        """The side of the renders this needs where unaugmented ones would be `image_size`."""
        return image_size

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        present = [key for key in self.in_keys if tensordict.get(key, None) is not None]
        if not present:
            raise KeyError(f"{type(self).__name__} found none of {self.in_keys}")
        sample_dims = 3 if self.observes == "pixels" else 1
        draw = None
        for key in present:
            observations = tensordict.get(key)
            batch = observations.reshape(-1, *observations.shape[-sample_dims:])
            if draw is None or not self.shares_draw:
                draw = self.draw(batch)
            result = self.apply_draw(batch, draw)
            tensordict.set(
                key, result.reshape(observations.shape[:-sample_dims] + result.shape[1:])
            )
        return tensordict
