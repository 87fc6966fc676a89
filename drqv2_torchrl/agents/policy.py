"""The deterministic policy: what is evaluated, loaded and exported."""

from typing import Any

import torch
from torch import Tensor, nn

from drqv2_torchrl.augmentations import make_pipeline
from drqv2_torchrl.config.schema import Config, PPOConfig
from drqv2_torchrl.envs.shape import EnvShape
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.networks import GaussianActor, NoisyActor, PixelEncoder, SquashedGaussianActor
from drqv2_torchrl.networks.actors import Actor
from drqv2_torchrl.networks.layers import NoTrunk, Trunk


class Policy(nn.Module):
    """From a batch of raw observations to actions, with the preprocessing of acting time."""

    action_low: Tensor
    action_high: Tensor
    frame: int = 0
    """How long a loaded policy had trained."""

    def __init__(self, config: Config, shape: EnvShape) -> None:
        super().__init__()
        self.config, self.shape = config, shape
        self.augmentation = make_pipeline(config.aug, config.obs, config.image_size)
        self.render_size = self.augmentation.render_size(config.image_size)
        self.input_dtype = torch.uint8 if config.obs == "pixels" else torch.float32
        self.seen_shape = self.augmentation.for_acting(self.blank_observations(1)).shape[1:]
        self.encoder = self._make_encoder()
        self.actor = self._make_actor()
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
        return torch.zeros(count, *self.shape.observation, dtype=self.input_dtype)

    def make_trunk(self) -> Trunk | NoTrunk:
        """A new trunk on the encoder's features. The actor and the critic each have their own."""
        if not isinstance(self.encoder, PixelEncoder):
            return NoTrunk(self.seen_shape[0])
        agent = self.config.agent
        return Trunk(self.encoder.out_features, agent.feature_dim, agent.trunk_tanh)

    def snapshot(self) -> dict[str, Tensor]:
        return {name: weight.to("cpu", copy=True) for name, weight in self.state_dict().items()}

    def _make_encoder(self) -> nn.Module:
        if self.config.obs == "state":
            return nn.Identity()
        agent = self.config.agent
        try:
            return PixelEncoder(self.seen_shape, agent.conv_strides, agent.center_pixels)
        except ValueError as error:
            raise UserError(f"image_size={self.config.image_size}: {error}") from None

    def _make_actor(self) -> Actor:
        agent = self.config.agent
        sizes: tuple[Any, int, int] = (self.make_trunk(), agent.hidden_dim, self.shape.action_dim)
        if isinstance(agent, PPOConfig):
            return GaussianActor(*sizes, agent.initial_std)
        if agent.base == "sac":
            return SquashedGaussianActor(*sizes)
        return NoisyActor(*sizes, agent.noise.clip)
