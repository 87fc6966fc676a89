"""Layers that actors and critics share.

Under autocast their large products run in bfloat16, but their outputs stay float32: with 8 bits,
a Q value near 200 would move in steps as large as a reward.
"""

from typing import TypeVar

import torch
from torch import Tensor, nn

LayerT = TypeVar("LayerT", nn.Linear, nn.Conv2d)


def orthogonal(layer: LayerT, gain: float = 1.0) -> LayerT:
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def mixed_precision(like: Tensor, dtype: torch.dtype) -> torch.autocast:
    # Cached casts would be stale inside a CUDA graph.
    return torch.autocast(like.device.type, dtype, dtype != torch.float32, cache_enabled=False)


class Trunk(nn.Module):
    """From the encoder's many features to a few normalised ones."""

    def __init__(self, in_features: int, out_features: int, tanh: bool = True) -> None:
        super().__init__()
        self.linear = orthogonal(nn.Linear(in_features, out_features))
        self.norm = nn.LayerNorm(out_features)
        self.tanh = tanh
        self.out_features = out_features

    def forward(self, features: Tensor) -> Tensor:
        # Transposed, because rows of 50 numbers are misaligned for a GPU's fast kernels.
        projected = (self.linear.weight @ features.T).T
        normalised = self.norm(projected + self.linear.bias)
        return normalised.tanh() if self.tanh else normalised


class NoTrunk(nn.Identity):
    """States are few enough to be used as they are."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.out_features = features


class MLP(nn.Module):
    """Two ReLU layers and a linear output."""

    def __init__(self, in_features: int, hidden: int, out_features: int, gain: float = 1.0) -> None:
        super().__init__()
        self.first = orthogonal(nn.Linear(in_features, hidden))
        self.second = orthogonal(nn.Linear(hidden, hidden))
        self.output = orthogonal(nn.Linear(hidden, out_features), gain)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.second(self.first(inputs).relu_()).relu_()
        with torch.autocast(inputs.device.type, enabled=False):
            return self.output(hidden.float())
