"""The convolutional encoder."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from drqv2_torchrl.networks.convolution import conv_relu, uses_tensor_cores
from drqv2_torchrl.networks.layers import orthogonal

_CHANNELS, _KERNEL = 32, 3
_CPU_CHUNK = 32  # samples whose activations stay in the cache from one layer to the next


class PixelEncoder(nn.Module):
    """Unpadded 3×3 convolutions on `x/255 - 0.5`, or on `x/255` without `center`.

    Takes uint8 `[B, C, H, W]`. It computes channels-last and flattens in that order too.
    """

    def __init__(
        self, shape: Sequence[int], strides: Sequence[int] = (2, 1, 1, 1), center: bool = True
    ) -> None:
        super().__init__()
        channels, *sides = shape
        self.convs: Any = nn.ModuleList()
        for stride in strides:
            conv = orthogonal(nn.Conv2d(channels, _CHANNELS, _KERNEL, stride), math.sqrt(2))
            self.convs.append(conv.to(memory_format=torch.channels_last))  # type: ignore[call-overload]
            channels, sides = _CHANNELS, [(side - _KERNEL) // stride + 1 for side in sides]
        if min(sides) < 1:
            raise ValueError(f"{shape[1]}×{shape[2]} images are too small for strides {strides}")
        self.out_features = _CHANNELS * math.prod(sides)
        self.offset = 127.5 if center else 0.0

    def forward(self, pixels: Tensor) -> Tensor:
        if pixels.is_cpu and not torch.compiler.is_compiling() and len(pixels) > _CPU_CHUNK:
            return torch.cat([self._encode(chunk) for chunk in pixels.split(_CPU_CHUNK)])
        return self._encode(pixels)

    def _encode(self, pixels: Tensor) -> Tensor:
        kind = pixels.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
        # Grey levels less 127.5 are exact in bfloat16 and their 255ths are not, so the division
        # moves to the weights.
        first, *others = self.convs
        hidden, weight = self._first_operands(pixels, first.weight / 255, dtype)
        hidden = conv_relu(hidden, weight, first.bias, first.stride)
        for conv in others:
            hidden = conv_relu(hidden, conv.weight, conv.bias, conv.stride)
        return hidden.permute(0, 2, 3, 1).flatten(1)

    def _first_operands(
        self, pixels: Tensor, weight: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        layout = torch.channels_last
        if not uses_tensor_cores(pixels.device, dtype):
            # Reordering bytes is cheaper than reordering floats.
            converted = pixels.contiguous(memory_format=layout).to(dtype, copy=True)
            return converted.sub_(self.offset), weight
        # Tensor cores take channels in eights; adding empty ones is four times faster than not.
        padding = (0, 0, 0, 0, 0, -pixels.shape[1] % 8)
        weight = F.pad(weight, padding).contiguous(memory_format=layout)
        if torch.compiler.is_compiling():
            centred = F.pad(pixels.to(dtype) - self.offset, padding)
            return centred.contiguous(memory_format=layout), weight
        shape = (len(pixels), weight.shape[1], *pixels.shape[2:])
        padded = torch.empty(shape, dtype=dtype, device=pixels.device, memory_format=layout).zero_()
        torch.sub(pixels, self.offset, out=padded[:, : pixels.shape[1]])
        return padded, weight
