"""The agents' networks, for use elsewhere. Each is defined beside its algorithm, in agents/."""

from drqv2_torchrl.agents.drqv2 import (
    MLP,
    NoisyActor,
    PixelEncoder,
    Sample,
    Trunk,
    TwinCritic,
    frozen_copy,
    soft_update,
)
from drqv2_torchrl.agents.kernels import full_precision
from drqv2_torchrl.agents.mrq import LatentActor, LatentCritic, LatentModel
from drqv2_torchrl.agents.ppo import GaussianActor, ValueCritic
from drqv2_torchrl.agents.sac import SquashedGaussianActor
from drqv2_torchrl.agents.sac_ae import PixelDecoder

__all__ = [
    "MLP",
    "GaussianActor",
    "LatentActor",
    "LatentCritic",
    "LatentModel",
    "NoisyActor",
    "PixelDecoder",
    "PixelEncoder",
    "Sample",
    "SquashedGaussianActor",
    "Trunk",
    "TwinCritic",
    "ValueCritic",
    "frozen_copy",
    "full_precision",
    "soft_update",
]
