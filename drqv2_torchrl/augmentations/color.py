"""Augmentations that change colours."""

import math
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from drqv2_torchrl.augmentations.base import Augmentation, Draw, Keys, check_parameters
from drqv2_torchrl.augmentations.batching import apply_in_float
from drqv2_torchrl.augmentations.frames import WHITE, require_uint8, split_frames
from drqv2_torchrl.augmentations.occasional import Change, OccasionalAugmentation
from drqv2_torchrl.config.schema import Fraction

_MID_GRAY = 128
_XAVIER_STD = math.sqrt(2 / (27 + 27))  # fan-in and fan-out: 3 channels of 3×3
_TINY = 1e-6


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
