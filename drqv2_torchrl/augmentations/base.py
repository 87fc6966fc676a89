"""What augmentations have in common, and chains of them."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import torch
from pydantic import ConfigDict, validate_call
from tensordict import TensorDictBase
from torch import Tensor
from torchrl.envs import Compose, Transform

from drqv2_torchrl.augmentations.kernels import is_eager_cpu
from drqv2_torchrl.config.schema import Fraction
from drqv2_torchrl.keys import OBSERVATION_KEYS, PIXELS, STATE

Draw = tuple[Tensor, ...]
Keys = Sequence[str | tuple[str, ...]] | None

check_parameters = validate_call(config=ConfigDict(allow_inf_nan=False))
"""Decorates an `__init__` so that its arguments must fit their annotations."""

Change = Callable[[Tensor], Tensor]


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


class AugmentationPipeline(Compose):
    """Augmentations applied one after another."""

    def for_acting(self, observations: Any) -> Any:
        """Of one batch, or of several under their keys."""
        if not isinstance(observations, Tensor):
            return {key: self.for_acting(observations[key]) for key in (PIXELS, STATE)}
        observes = "pixels" if observations.ndim > 2 else "state"
        for augmentation in self.transforms:
            if augmentation.observes == observes:
                observations = augmentation.for_acting(observations)
        return observations

    def render_size(self, image_size: int) -> int:
        for augmentation in self.transforms:
            image_size = augmentation.render_size(image_size)
        return image_size


class Views(Transform):
    """Turns a batch `[B]` into `[B, count]`, each view with its own draws of `augmentation`.

    Without a count the batch keeps its shape. Several buffers can share one augmentation this way.
    """

    def __init__(self, augmentation: Transform, count: int | None) -> None:
        super().__init__()
        self.augmentation, self.count = augmentation, count

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        if self.count is None:
            return self.augmentation(tensordict)
        # Views come first in memory, so that one of them can be taken without a copy.
        return self.augmentation(tensordict.expand(self.count, *tensordict.shape)).transpose(0, 1)


class OccasionalAugmentation(Augmentation):
    """With probability `p`, applies one of its equally likely `changes`.

    The draw is each sample's change, numbered from 1, or 0 for none.
    """

    @check_parameters
    def __init__(self, p: Fraction, in_keys: Keys = None) -> None:
        super().__init__(in_keys)
        self.p = p

    def changes(self, images: Tensor) -> list[Change]:
        """Deterministic functions that keep the shape of a batch such as `images`."""
        raise NotImplementedError

    def draw(self, observations: Tensor) -> Draw:
        chance, which = torch.rand(2, len(observations), device=observations.device)
        number = (which * len(self.changes(observations))).long() + 1
        return (number * (chance < self.p),)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        result = observations.clone(memory_format=torch.contiguous_format)
        for number, change in enumerate(self.changes(observations), start=1):
            chosen = draw[0] == number
            if is_eager_cpu(observations):
                indices = chosen.nonzero().flatten()
                _overwrite(result, indices, change(observations.index_select(0, indices)))
            else:
                result = torch.where(chosen[:, None, None, None], change(observations), result)
        return result


def _overwrite(images: Tensor, indices: Tensor, replacements: Tensor) -> None:
    target, source = images.flatten(1), replacements.contiguous().flatten(1)
    # The copy goes element by element, so eight bytes at a time is eight times as fast.
    if images.dtype == torch.uint8 and target.shape[1] % 8 == 0:
        target, source = target.view(torch.int64), source.view(torch.int64)
    target.index_copy_(0, indices, source)
