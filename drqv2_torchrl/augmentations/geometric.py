"""Augmentations that move pixels."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from tensordict import NestedKey
from torch import Tensor

from drqv2_torchrl.augmentations.base import Augmentation, Draw


def random_offsets(images: Tensor, largest: int) -> Draw:
    """A top and a left offset for each image, uniform over 0 to `largest` inclusive."""
    return tuple(torch.randint(largest + 1, (2, len(images)), device=images.device))


def crop_each(images: Tensor, top: Tensor, left: Tensor, height: int, width: int) -> Tensor:
    """Cut each image at its own offset, as one indexing of a view of all patches."""
    patches = images.unfold(2, height, 1).unfold(3, width, 1)
    return patches[torch.arange(len(images), device=images.device), :, top, left]


class RandomShift(Augmentation):
    """Replicate the border by `pad` pixels and crop back to size at a whole-pixel offset."""

    def __init__(self, pad: int = 4, in_keys: Sequence[NestedKey] | None = None) -> None:
        super().__init__(in_keys)
        self.pad = pad

    def draw(self, observations: Tensor) -> Draw:
        return random_offsets(observations, 2 * self.pad)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        top, left = draw
        padded = F.pad(observations, [self.pad] * 4, mode="replicate")
        return crop_each(padded, top, left, *observations.shape[-2:])
