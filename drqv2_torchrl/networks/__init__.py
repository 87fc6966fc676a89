"""The encoder, actors and critics."""

from drqv2_torchrl.networks.actors import GaussianActor, NoisyActor, SquashedGaussianActor
from drqv2_torchrl.networks.critics import TwinCritic, ValueCritic
from drqv2_torchrl.networks.encoder import PixelEncoder
from drqv2_torchrl.networks.layers import Trunk

__all__ = [
    "GaussianActor",
    "NoisyActor",
    "PixelEncoder",
    "SquashedGaussianActor",
    "Trunk",
    "TwinCritic",
    "ValueCritic",
]
