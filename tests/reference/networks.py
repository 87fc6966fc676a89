"""The papers' networks in plain PyTorch, for the plain agents. Nothing comes from the package."""

import torch
from torch import nn


def orthogonal(module):
    if isinstance(module, nn.Conv2d | nn.Linear):
        nn.init.orthogonal_(module.weight, 2**0.5 if isinstance(module, nn.Conv2d) else 1.0)
        nn.init.zeros_(module.bias)


def mlp(inputs, hidden, outputs):
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.ReLU(inplace=True),
        nn.Linear(hidden, hidden),
        nn.ReLU(inplace=True),
        nn.Linear(hidden, outputs),
    )


def trunk(inputs, features, tanh):
    """With ``features=None`` there is no trunk, as for states."""
    if features is None:
        return nn.Identity()
    return nn.Sequential(
        nn.Linear(inputs, features), nn.LayerNorm(features), nn.Tanh() if tanh else nn.Identity()
    )


class Encoder(nn.Module):
    """Four convolutions on ``x / 255 - centre``. A state vector passes through unchanged."""

    def __init__(self, obs_shape, centre, channels=32):
        super().__init__()
        self.centre = centre
        self.convs = nn.Sequential()
        if len(obs_shape) == 3:
            for inputs, stride in [(obs_shape[0], 2), (channels, 1), (channels, 1), (channels, 1)]:
                self.convs.extend([nn.Conv2d(inputs, channels, 3, stride), nn.ReLU()])
        self.size = self(torch.zeros(1, *obs_shape)).shape[1]
        self.apply(orthogonal)

    def forward(self, obs):
        if obs.ndim == 2:
            return obs
        return self.convs(obs / 255.0 - self.centre).flatten(1)


class Head(nn.Module):
    """A trunk of its own and an MLP: an actor before its squashing, or a state value."""

    def __init__(self, inputs, features, hidden, outputs, tanh=True):
        super().__init__()
        self.trunk = trunk(inputs, features, tanh)
        self.mlp = mlp(features or inputs, hidden, outputs)
        self.apply(orthogonal)

    def forward(self, h):
        return self.mlp(self.trunk(h))


class Critic(nn.Module):
    def __init__(self, inputs, features, hidden, action_dim, tanh=True):
        super().__init__()
        self.trunk = trunk(inputs, features, tanh)
        self.q1 = mlp((features or inputs) + action_dim, hidden, 1)
        self.q2 = mlp((features or inputs) + action_dim, hidden, 1)
        self.apply(orthogonal)

    def forward(self, h, action):
        x = torch.cat([self.trunk(h), action], dim=-1)
        return self.q1(x), self.q2(x)


@torch.no_grad()
def soft_update(online, target, tau):
    for new, old in zip(online.parameters(), target.parameters(), strict=True):
        old.copy_(tau * new + (1 - tau) * old)


def descend(loss, *optimisers):
    for optimiser in optimisers:
        optimiser.zero_grad()
    loss.backward()
    for optimiser in optimisers:
        optimiser.step()
