"""From the `aug` setting to a chain of augmentations."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from torchrl.envs import Compose

from drqv2_torchrl.augmentations.base import Augmentation
from drqv2_torchrl.augmentations.geometric import RandomShift

AUGMENTATIONS: dict[str, type[Augmentation]] = {"shift": RandomShift}


class AugmentationPipeline(Compose):
    """Augmentations applied one after another."""

    def for_acting(self, observations: Tensor) -> Tensor:
        for augmentation in self.transforms:
            observations = augmentation.for_acting(observations)
        return observations

    def render_size(self, image_size: int) -> int:
        for augmentation in self.transforms:
            image_size = augmentation.render_size(image_size)
        return image_size


def make_pipeline(
    entries: Sequence[str | Mapping[str, Any]], obs: str, image_size: int
) -> AugmentationPipeline:
    return AugmentationPipeline(*(AUGMENTATIONS[str(entry)]() for entry in entries))
