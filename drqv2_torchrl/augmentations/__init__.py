"""Batched augmentations, as TorchRL transforms."""

from drqv2_torchrl.augmentations.base import Augmentation
from drqv2_torchrl.augmentations.geometric import RandomShift
from drqv2_torchrl.augmentations.pipeline import AugmentationPipeline, make_pipeline

__all__ = ["Augmentation", "AugmentationPipeline", "RandomShift", "make_pipeline"]
