"""Batched augmentations, as TorchRL transforms."""

from drqv2_torchrl.augmentations.appearance import (
    ColorJitter,
    RandomColorCutout,
    RandomConv,
    RandomCutout,
    RandomGrayscale,
    RandomWindow,
)
from drqv2_torchrl.augmentations.base import Augmentation, AugmentationPipeline, Draw, Views
from drqv2_torchrl.augmentations.geometric import (
    BilinearShift,
    RandomCrop,
    RandomFlip,
    RandomRotate,
    RandomShift,
    RandomTranslate,
)
from drqv2_torchrl.augmentations.registry import AUGMENTATIONS, make_pipeline
from drqv2_torchrl.augmentations.state import AmplitudeScale, GaussianNoise

__all__ = [
    "AUGMENTATIONS",
    "AmplitudeScale",
    "Augmentation",
    "AugmentationPipeline",
    "BilinearShift",
    "ColorJitter",
    "Draw",
    "GaussianNoise",
    "RandomColorCutout",
    "RandomConv",
    "RandomCrop",
    "RandomCutout",
    "RandomFlip",
    "RandomGrayscale",
    "RandomRotate",
    "RandomShift",
    "RandomTranslate",
    "RandomWindow",
    "Views",
    "make_pipeline",
]
