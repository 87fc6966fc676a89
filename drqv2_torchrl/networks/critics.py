"""Critics."""

import torch
from torch import Tensor, nn

from drqv2_torchrl.networks.layers import MLP, NoTrunk, Trunk


class TwinCritic(nn.Module):
    """Two Q heads on one trunk. Returns `[B, 2]`."""

    def __init__(self, trunk: Trunk | NoTrunk, hidden: int, action_dim: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.heads = nn.ModuleList(
            MLP(trunk.out_features + action_dim, hidden, 1) for _ in range(2)
        )

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        inputs = torch.cat([self.trunk(features), action], dim=-1)
        return torch.cat([head(inputs) for head in self.heads], dim=-1)


class ValueCritic(nn.Module):
    def __init__(self, trunk: Trunk | NoTrunk, hidden: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = MLP(trunk.out_features, hidden, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.trunk(features))
