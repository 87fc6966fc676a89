"""The deterministic policy: what is evaluated, loaded and exported."""

import torch
from torch import Tensor, nn

from drqv2_torchrl.augmentations import AugmentationPipeline
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.envs.source import EnvShape


class Policy(nn.Module):
    """From a batch of raw observations to actions, with the preprocessing of acting time."""

    action_low: Tensor
    action_high: Tensor
    frame: int = 0
    """How long a loaded policy had trained."""

    def __init__(
        self,
        config: Config,
        shape: EnvShape,
        augmentation: AugmentationPipeline,
        encoder: nn.Module,
        actor: nn.Module,
    ) -> None:
        super().__init__()
        self.config, self.shape, self.input_dtype = config, shape, shape.dtype
        self.augmentation, self.encoder, self.actor = augmentation, encoder, actor
        self.render_size = augmentation.render_size(config.image_size)
        self.register_buffer("action_low", torch.tensor(shape.action_low))
        self.register_buffer("action_high", torch.tensor(shape.action_high))

    def forward(self, observations: Tensor) -> Tensor:
        """Actions within the task's own bounds, as dm_control or Gymnasium takes them."""
        share = (self.normalised(observations) + 1) / 2
        return self.action_low + (self.action_high - self.action_low) * share

    def normalised(self, observations: Tensor) -> Tensor:
        """Actions in [-1, 1], as this package's environments take them."""
        return self.actor(self.features(observations))

    def features(self, observations: Tensor) -> Tensor:
        if observations.shape[1:] != tuple(self.shape.observation) or (
            observations.dtype != self.input_dtype
        ):
            raise ValueError(
                f"the policy takes {self.input_dtype} {['batch', *self.shape.observation]}, "
                f"not {observations.dtype} {list(observations.shape)}"
            )
        return self.encoder(self.augmentation.for_acting(observations))

    def blank_observations(self, count: int) -> Tensor:
        return self.shape.blank(count)

    def snapshot(self) -> dict[str, Tensor]:
        return {name: weight.to("cpu", copy=True) for name, weight in self.state_dict().items()}
