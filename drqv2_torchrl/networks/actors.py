"""Actors. Calling one gives its deterministic action in [-1, 1]."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from drqv2_torchrl.networks.layers import MLP, NoTrunk, Trunk


class Sample(NamedTuple):
    action: Tensor
    pre_tanh: Tensor
    """The deterministic action before its tanh."""
    log_prob: Tensor | None = None


def gaussian_log_prob(noise: Tensor, log_std: Tensor) -> Tensor:
    """The log density of `mean + std * noise`, summed over the action's elements."""
    return (-0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)).sum(-1, keepdim=True)


class NoisyActor(nn.Module):
    """DrQ-v2's actor: deterministic, plus Gaussian noise whose `std` the caller schedules."""

    std: Tensor

    def __init__(
        self, trunk: Trunk | NoTrunk, hidden: int, action_dim: int, noise_clip: float = 0.3
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = MLP(trunk.out_features, hidden, action_dim)
        self.noise_clip = noise_clip
        self.register_buffer("std", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.trunk(features)).tanh()

    def explore(self, features: Tensor) -> Tensor:
        mean = self(features)
        return (mean + self.std * torch.randn_like(mean)).clamp(-1, 1)

    def sample(self, features: Tensor) -> Sample:
        """An action for the losses: clipped noise, and a gradient straight through the clamp."""
        pre_tanh = self.head(self.trunk(features))
        noise = (self.std * torch.randn_like(pre_tanh)).clamp(-self.noise_clip, self.noise_clip)
        noisy = pre_tanh.tanh() + noise
        return Sample(noisy - noisy.detach() + noisy.detach().clamp(-1, 1), pre_tanh)


class SquashedGaussianActor(nn.Module):
    """SAC's actor: the tanh of a Gaussian whose log σ is squashed into a range."""

    LOG_STD_MIN, LOG_STD_MAX = -10.0, 2.0

    def __init__(self, trunk: Trunk | NoTrunk, hidden: int, action_dim: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = MLP(trunk.out_features, hidden, 2 * action_dim)
        self.action_dim = action_dim

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.trunk(features))[:, : self.action_dim].tanh()

    def explore(self, features: Tensor) -> Tensor:
        return self.sample(features).action

    def sample(self, features: Tensor) -> Sample:
        mean, spread = self.head(self.trunk(features)).chunk(2, dim=-1)
        log_std = self.LOG_STD_MIN + (self.LOG_STD_MAX - self.LOG_STD_MIN) * (spread.tanh() + 1) / 2
        noise = torch.randn_like(mean)
        unsquashed = mean + log_std.exp() * noise
        # log(1 - tanh²x), in a form that stays finite where tanh saturates.
        log_slope = 2 * (math.log(2) - unsquashed - F.softplus(-2 * unsquashed))
        log_prob = gaussian_log_prob(noise, log_std) - log_slope.sum(-1, keepdim=True)
        return Sample(unsquashed.tanh(), mean, log_prob)


class GaussianActor(nn.Module):
    """PPO's actor: a Gaussian with one learned σ per action element."""

    def __init__(
        self, trunk: Trunk | NoTrunk, hidden: int, action_dim: int, initial_std: float = 1.0
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = MLP(trunk.out_features, hidden, action_dim, gain=0.01)
        self.log_std = nn.Parameter(torch.full((action_dim,), math.log(initial_std)))

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.trunk(features)).tanh()

    def sample(self, features: Tensor) -> Sample:
        """An unclamped action; the environment clamps it."""
        pre_tanh = self.head(self.trunk(features))
        mean = pre_tanh.tanh()
        action = mean + self.log_std.exp() * torch.randn_like(mean)
        return Sample(action, pre_tanh, self.log_prob(action, mean))

    def log_prob(self, action: Tensor, mean: Tensor) -> Tensor:
        return gaussian_log_prob((action - mean) / self.log_std.exp(), self.log_std)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum()


Actor = NoisyActor | SquashedGaussianActor | GaussianActor
