"""Augmentations that recolour or cover pixels, and move none."""

import math
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor

from drqv2_torchrl.augmentations.base import (
    Augmentation,
    Change,
    Draw,
    Keys,
    OccasionalAugmentation,
    check_parameters,
)
from drqv2_torchrl.augmentations.kernels import apply_in_float
from drqv2_torchrl.config.schema import Fraction

WHITE = 255

_MID_GRAY = 128
_XAVIER_STD = math.sqrt(2 / (27 + 27))  # fan-in and fan-out: 3 channels of 3×3
_TINY = 1e-6


def split_frames(images: Tensor) -> Tensor:
    """View `[B, 3F, H, W]` as `[B, F, 3, H, W]`."""
    if images.shape[1] % 3:
        raise ValueError(f"expected stacked RGB frames, but got {images.shape[1]} channels")
    return images.unflatten(1, (images.shape[1] // 3, 3))


def require_uint8(images: Tensor) -> None:
    """Refuse floats, which do not say whether white is 1 or 255."""
    if images.dtype != torch.uint8:
        raise TypeError(f"this augmentation needs uint8 images, but got {images.dtype}")


class RandomGrayscale(OccasionalAugmentation):
    """With probability `p`, set all three channels to the pixel's luma."""

    def __init__(self, p: float = 0.3, in_keys: Keys = None) -> None:
        super().__init__(p=p, in_keys=in_keys)

    def changes(self, images: Tensor) -> list[Change]:
        return [lambda chosen: apply_in_float(_luma, chosen).repeat_interleave(3, dim=1)]


def _luma(images: Tensor) -> Tensor:
    red, green, blue = split_frames(images).unbind(2)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


class RandomConv(Augmentation):
    """Filter each sample with its own 3×3 convolution, 3 to 3 channels, drawn Xavier normal.

    It acts on the difference from mid-gray. Acting on the difference from black would make half
    of all channels negative, and clipping would erase them.
    """

    def draw(self, observations: Tensor) -> Draw:
        shape = (len(observations), 3, 3, 3, 3)
        return (torch.randn(shape, device=observations.device) * _XAVIER_STD,)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        require_uint8(observations)
        return apply_in_float(_convolve, observations, *draw)


def _convolve(images: Tensor, kernels: Tensor) -> Tensor:
    """One matrix product per kernel row: twice as fast on a CPU as a grouped convolution."""
    batch, frames, _, height, width = split_frames(images).shape
    # In a flattened padded frame, a neighbouring pixel lies at a fixed distance. The extra row at
    # the bottom is read only for the two surplus columns, which are cut off at the end.
    row = width + 2
    padded = F.pad(images, [1, 1, 1, 2], value=_MID_GRAY)
    padded = padded.reshape(batch * frames, 3, (height + 3) * row).float().sub_(_MID_GRAY)
    neighbors = padded.unfold(2, (height + 2) * row, 1)[:, :, :3].flatten(1, 2)
    kernels = kernels.repeat_interleave(frames, dim=0)
    result = padded.new_full((batch * frames, 3, height * row), _MID_GRAY)
    for down in range(3):
        # In place, so that autocast leaves the precision alone.
        rows = neighbors.narrow(2, down * row, height * row)
        result.baddbmm_(kernels[:, :, :, down].flatten(2), rows)
    return result.clamp_(0, WHITE).view(batch, frames * 3, height, row)[..., :width]


class ColorJitter(Augmentation):
    """In HSV, add up to ±`hue` turns, and scale by up to 1 ± `saturation` and 1 ± `value`."""

    @check_parameters
    def __init__(
        self,
        hue: Annotated[float, Field(ge=0, le=0.5)] = 0.5,
        saturation: Fraction = 0.4,
        value: Fraction = 0.4,
        in_keys: Keys = None,
    ) -> None:
        super().__init__(in_keys)
        self.hue = hue
        self.saturation = saturation
        self.value = value

    def draw(self, observations: Tensor) -> Draw:
        hue, saturation, value = (
            torch.rand(3, len(observations), device=observations.device) * 2 - 1
        )
        return hue * self.hue, 1 + saturation * self.saturation, 1 + value * self.value

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        require_uint8(observations)
        hue_shift, saturation_scale, value_scale = (part.view(-1, 1, 1, 1, 1) for part in draw)
        # Turning every pixel's hue forwards is turning the three primaries backwards.
        primaries = torch.arange(0, 6, 2, device=observations.device).view(3, 1, 1)
        primaries = (primaries - 6 * hue_shift + 3) % 6 - 3
        return apply_in_float(_jitter, observations, primaries, saturation_scale, value_scale)


def _jitter(
    images: Tensor, primaries: Tensor, saturation_scale: Tensor, value_scale: Tensor
) -> Tensor:
    """RGB to HSV and back without a branch. Hues are in sixths of a turn, from −3 to 3."""
    red, green, blue = split_frames(images).float().split(1, dim=2)
    value = torch.maximum(red, green).clamp_min_(blue)
    lowest = torch.minimum(red, green).clamp_max_(blue)
    chroma = value - lowest
    # How far the hue is from red's; whether green or blue is larger says on which side.
    hue = (green + blue).sub_(red).sub_(lowest).add_(chroma).div_(chroma + _TINY)
    hue = hue.copysign_(green - blue)

    saturation = chroma.div_(value + _TINY).mul_(saturation_scale).clamp_max_(1)
    value = value.mul_(value_scale).clamp_max_(WHITE)
    chroma = saturation.mul_(value)

    # A channel is at its lowest within 1 of the hue opposite its primary, and full from 2 away.
    from_opposite = (hue - primaries).abs_().sub_(3).abs_().clamp_(1, 2)
    return torch.addcmul(value.sub_(chroma, alpha=2), chroma, from_opposite).flatten(1, 2)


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
