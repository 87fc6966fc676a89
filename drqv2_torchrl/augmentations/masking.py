"""Augmentations that hide part of the image."""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from drqv2_torchrl.augmentations.base import Augmentation, Draw, Keys, check_parameters
from drqv2_torchrl.augmentations.frames import WHITE, require_uint8, split_frames


def _place_boxes(images: Tensor, heights: Tensor, widths: Tensor) -> Draw:
    """Top, left, height and width of boxes that lie anywhere inside their images."""
    down, right = torch.rand(2, len(images), device=images.device)
    top = (down * (images.shape[-2] - heights + 1)).long()
    left = (right * (images.shape[-1] - widths + 1)).long()
    return top, left, heights, widths


def _box_mask(images: Tensor, boxes: Draw) -> Tensor:
    """`[B, 1, H, W]` of the images' type: 1 inside each box and 0 outside.

    Multiplying by it is many times faster on a CPU than `torch.where`.
    """

    def span(start: Tensor, length: Tensor, size: int) -> Tensor:
        position = torch.arange(size, device=images.device) - start[:, None]
        return ((position >= 0) & (position < length[:, None])).to(images.dtype)

    top, left, heights, widths = boxes
    rows, columns = span(top, heights, images.shape[-2]), span(left, widths, images.shape[-1])
    return rows[:, None, :, None] * columns[:, None, None, :]


class RandomWindow(Augmentation):
    """Black out all but a window whose sides are `fraction` of the image's."""

    @check_parameters
    def __init__(
        self, fraction: Annotated[float, Field(gt=0, le=1)] = 0.84, in_keys: Keys = None
    ) -> None:
        super().__init__(in_keys)
        self.fraction = fraction

    def draw(self, observations: Tensor) -> Draw:
        sides = (max(round(self.fraction * side), 1) for side in observations.shape[-2:])
        device = observations.device
        heights, widths = (torch.full((len(observations),), side, device=device) for side in sides)
        return _place_boxes(observations, heights, widths)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        return observations * _box_mask(observations, draw)


class RandomCutout(Augmentation):
    """Black out a box with sides from `min_side` to `max_side`, at most the image's own."""

    @check_parameters
    def __init__(
        self, min_side: PositiveInt = 10, max_side: PositiveInt = 29, in_keys: Keys = None
    ) -> None:
        super().__init__(in_keys)
        if min_side > max_side:
            raise ValueError(f"min_side={min_side} is larger than max_side={max_side}")
        self.min_side = min_side
        self.max_side = max_side

    def draw(self, observations: Tensor) -> Draw:
        batch, _, height, width = observations.shape
        heights, widths = torch.randint(
            self.min_side, self.max_side + 1, (2, batch), device=observations.device
        )
        return _place_boxes(observations, heights.clamp(max=height), widths.clamp(max=width))

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        return observations * (1 - _box_mask(observations, draw))


class RandomColorCutout(RandomCutout):
    """The cutout, filled with one random colour."""

    def draw(self, observations: Tensor) -> Draw:
        shape = (len(observations), 3)
        colors = torch.randint(WHITE + 1, shape, dtype=torch.uint8, device=observations.device)
        return (*super().draw(observations), colors)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        require_uint8(observations)
        inside = _box_mask(observations, draw[:-1])
        fill = inside * draw[-1][:, :, None, None]
        return split_frames(observations * (1 - inside)).add_(fill[:, None]).flatten(1, 2)
