"""Augmentations that move pixels."""

import functools

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt
from torch import Tensor

from drqv2_torchrl.augmentations.base import (
    Augmentation,
    Change,
    Draw,
    Keys,
    OccasionalAugmentation,
    check_parameters,
)
from drqv2_torchrl.augmentations.kernels import apply_in_float, crop_each, frame_each, shift_each


def random_offsets(images: Tensor, largest: int) -> Draw:
    """A top and a left offset for each image, uniform over 0 to `largest` inclusive."""
    return tuple(torch.randint(largest + 1, (2, len(images)), device=images.device))


class RandomShift(Augmentation):
    """Replicate the border by `pad` pixels and crop back to size at a whole-pixel offset."""

    @check_parameters
    def __init__(self, pad: NonNegativeInt = 4, in_keys: Keys = None) -> None:
        super().__init__(in_keys)
        self.pad = pad

    def draw(self, observations: Tensor) -> Draw:
        return random_offsets(observations, 2 * self.pad)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        top, left = draw
        if observations.device.type != "cpu":
            return shift_each(observations, top - self.pad, left - self.pad)
        # On a CPU, two passes that copy whole rows beat one that picks single pixels.
        padded = F.pad(observations, [self.pad] * 4, mode="replicate")
        return crop_each(padded, top, left, *observations.shape[-2:])


class BilinearShift(RandomShift):
    """The random shift at real-valued offsets, interpolated between the four nearest pixels."""

    def draw(self, observations: Tensor) -> Draw:
        return tuple(torch.rand(2, len(observations), device=observations.device) * 2 * self.pad)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        top, left = draw
        height, width = observations.shape[-2:]
        padded = F.pad(observations, [self.pad, self.pad + 1] * 2, mode="replicate")
        patches = crop_each(padded, top.long(), left.long(), height + 1, width + 1)
        return apply_in_float(_interpolate, patches, top.frac(), left.frac())


def _interpolate(patches: Tensor, down: Tensor, right: Tensor) -> Tensor:
    """Sample a fraction of a pixel down and to the right, which loses one row and column."""
    values = patches.to(torch.promote_types(patches.dtype, torch.float32))
    down, right = (fraction.to(values.dtype)[:, None, None, None] for fraction in (down, right))
    rows = torch.lerp(values[:, :, :-1], values[:, :, 1:], down)
    return torch.lerp(rows[..., :-1], rows[..., 1:], right)


class RandomCrop(Augmentation):
    """Cut a patch `margin` pixels smaller than the image. Acting sees the centre patch."""

    @check_parameters
    def __init__(self, margin: NonNegativeInt = 16, in_keys: Keys = None) -> None:
        super().__init__(in_keys)
        self.margin = margin

    def draw(self, observations: Tensor) -> Draw:
        return random_offsets(observations, self.margin)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        top, left = draw
        return crop_each(observations, top, left, *self._patch_size(observations))

    def for_acting(self, observations: Tensor) -> Tensor:
        height, width = self._patch_size(observations)
        start = self.margin // 2
        return observations[..., start : start + height, start : start + width]

    def render_size(self, image_size: int) -> int:
        return image_size + self.margin

    def _patch_size(self, images: Tensor) -> tuple[int, int]:
        height, width = images.shape[-2:]
        if min(height, width) <= self.margin:
            raise ValueError(f"a margin of {self.margin} leaves nothing of {height}×{width} pixels")
        return height - self.margin, width - self.margin


class RandomTranslate(Augmentation):
    """Place the image in a black frame `margin` pixels larger. Acting sees it centred.

    It asks for renders `render_margin` pixels larger than unaugmented ones.
    """

    shares_draw = True

    @check_parameters
    def __init__(
        self, margin: NonNegativeInt = 8, render_margin: NonNegativeInt = 16, in_keys: Keys = None
    ) -> None:
        super().__init__(in_keys)
        self.margin = margin
        self.render_margin = render_margin

    def draw(self, observations: Tensor) -> Draw:
        return random_offsets(observations, self.margin)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        top, left = draw
        return frame_each(observations, top, left, self.margin)

    def for_acting(self, observations: Tensor) -> Tensor:
        before = self.margin // 2
        return F.pad(observations, [before, self.margin - before] * 2)

    def render_size(self, image_size: int) -> int:
        return image_size + self.render_margin


class RandomFlip(OccasionalAugmentation):
    """Mirror left and right with probability `p`."""

    def __init__(self, p: float = 0.2, in_keys: Keys = None) -> None:
        super().__init__(p=p, in_keys=in_keys)

    def changes(self, images: Tensor) -> list[Change]:
        return [lambda chosen: chosen.flip(-1)]


class RandomRotate(OccasionalAugmentation):
    """With probability `p`, turn a square image by 90°, 180° or 270° anticlockwise."""

    def __init__(self, p: float = 0.3, in_keys: Keys = None) -> None:
        super().__init__(p=p, in_keys=in_keys)

    def changes(self, images: Tensor) -> list[Change]:
        height, width = images.shape[-2:]
        if height != width:
            raise ValueError(f"rotating needs square images, but got {height}×{width}")
        return [functools.partial(torch.rot90, k=turns, dims=(2, 3)) for turns in (1, 2, 3)]
