"""A chain of augmentations."""

from torch import Tensor
from torchrl.envs import Compose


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
