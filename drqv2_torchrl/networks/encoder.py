"""The convolutional encoder."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from drqv2_torchrl.networks.layers import orthogonal

_CHANNELS, _KERNEL = 32, 3


class PixelEncoder(nn.Module):
    """Unpadded 3×3 convolutions on `x/255 - 0.5`, or on `x/255` without `center`.

    Takes uint8 `[B, C, H, W]`. It computes channels-last and flattens in that order too.
    """

    def __init__(
        self, shape: Sequence[int], strides: Sequence[int] = (2, 1, 1, 1), center: bool = True
    ) -> None:
        super().__init__()
        channels, *sides = shape
        self.convs = nn.ModuleList()
        for stride in strides:
            conv = orthogonal(nn.Conv2d(channels, _CHANNELS, _KERNEL, stride), math.sqrt(2))
            self.convs.append(conv.to(memory_format=torch.channels_last))  # type: ignore[call-overload]
            channels, sides = _CHANNELS, [(side - _KERNEL) // stride + 1 for side in sides]
        if min(sides) < 1:
            raise ValueError(f"{shape[1]}×{shape[2]} images are too small for strides {strides}")
        self.out_features = _CHANNELS * math.prod(sides)
        self.offset = 127.5 if center else 0.0

    def forward(self, pixels: Tensor) -> Tensor:
        kind = pixels.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
        # Reordering bytes is cheaper than reordering floats. Grey levels less 127.5 are exact in
        # bfloat16 and their 255ths are not, so the division moves to the weights.
        hidden = pixels.contiguous(memory_format=torch.channels_last).to(dtype, copy=True)
        first, *others = self.convs
        hidden = F.conv2d(hidden.sub_(self.offset), first.weight / 255, first.bias, first.stride)
        for conv in others:
            hidden = conv(hidden.relu_())
        return hidden.relu_().permute(0, 2, 3, 1).flatten(1)
