"""Pixel SAC: DrQ-v2's ablation, RAD (arXiv 2004.14990) and DrQ (arXiv 2004.13649).

Each difference from DrQ-v2's loss is a class of its own, and each agent names those that it has.
"""

import math
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from tensordict import TensorDictBase
from torch import Tensor, nn

from drqv2_torchrl.agents.base import Entries
from drqv2_torchrl.agents.drqv2 import (
    MLP,
    ActorCritic,
    ActorCriticSettings,
    AnyTrunk,
    DrQv2Loss,
    Sample,
    frozen_copy,
    soft_update,
    td_error,
)
from drqv2_torchrl.config.schema import Section
from drqv2_torchrl.keys import ACTION


class Temperature(Section):
    initial: PositiveFloat
    lr: PositiveFloat
    beta1: Annotated[float, Field(ge=0, lt=1)]


class SoftSettings(ActorCriticSettings):
    temperature: Temperature


def gaussian_log_prob(noise: Tensor, log_std: Tensor) -> Tensor:
    """The log density of `mean + std * noise`, summed over the action's elements."""
    return (-0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)).sum(-1, keepdim=True)


class SquashedGaussianActor(nn.Module):
    """The tanh of a Gaussian whose log σ is squashed into a range."""

    LOG_STD_MIN, LOG_STD_MAX = -10.0, 2.0

    def __init__(self, trunk: AnyTrunk, hidden: int, action_dim: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = MLP(trunk.out_features, hidden, 2 * action_dim)
        self.action_dim = action_dim

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.trunk(features))[:, : self.action_dim].tanh()

    def explore(self, features: Tensor) -> Tensor:
        return self.sample(features).action

    def sample(self, features: Tensor) -> Sample:
        mean, spread = self.head(self.trunk(features)).chunk(2, dim=-1)
        log_std = self.LOG_STD_MIN + (self.LOG_STD_MAX - self.LOG_STD_MIN) * (spread.tanh() + 1) / 2
        noise = torch.randn_like(mean)
        unsquashed = mean + log_std.exp() * noise
        # log(1 - tanh²x), in a form that stays finite where tanh saturates.
        log_slope = 2 * (math.log(2) - unsquashed - F.softplus(-2 * unsquashed))
        log_prob = gaussian_log_prob(noise, log_std) - log_slope.sum(-1, keepdim=True)
        return Sample(unsquashed.tanh(), mean, log_prob)


class SoftLoss(DrQv2Loss):
    """Values include the entropy, at a temperature that is learned towards −dim(A) nats."""

    def __init__(self, *networks: Any, initial_temperature: float = 0.1, **options: Any) -> None:
        super().__init__(*networks, **options)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(initial_temperature)))

    def value(self, q: Tensor, sample: Sample) -> Tensor:
        return super().value(q, sample) - self.log_temperature.detach().exp() * sample.log_prob

    def about_actor(self, sample: Sample) -> Entries:
        temperature, entropy = self.log_temperature.exp(), -sample.log_prob.detach().mean()
        target_entropy = -sample.action.shape[-1]
        return super().about_actor(sample) | {
            "loss_temperature": temperature * (entropy - target_entropy),
            "temperature": temperature.detach(),
            "entropy": entropy,
        }


class TargetEncoderLoss(DrQv2Loss):
    """The target critic sees through a target copy of the encoder, which moves with its trunk."""

    def __init__(self, *networks: Any, **options: Any) -> None:
        super().__init__(*networks, **options)
        self.target_encoder = frozen_copy(self.encoder)

    def next_value(self, observations: Tensor) -> Tensor:
        sample = self.actor.sample(self.encoder(observations))
        q = self.target_critic(self.target_encoder(observations), sample.action)
        return self.value(q, sample)

    def update_targets(self, tau: float, trunk_tau: float) -> None:
        super().update_targets(tau, trunk_tau)
        soft_update(self.target_encoder, self.encoder, trunk_tau)


class ViewsLoss(DrQv2Loss):
    """On batches `[B, views]`: the target is averaged, and the critic's loss summed, over views."""

    def qvalue_loss(self, batch: TensorDictBase) -> tuple[Entries, Tensor]:
        size, views = batch.shape
        flat = batch.transpose(0, 1).flatten()
        target = self.td_target(flat).view(views, size, 1).mean(0)
        features = self.encoder(flat[self.observation_key])
        q = self.critic(features, flat[ACTION]).view(views, size, -1)
        return td_error(q, target), features[:size].detach()


class SACLoss(SoftLoss, TargetEncoderLoss):
    """The loss of RAD, CURL and SAC-AE."""


class DrQLoss(ViewsLoss, SACLoss):
    """The same over several views."""


class SoftActorCritic(ActorCritic):
    """What all forms of SAC have: the stochastic actor and its temperature."""

    settings: SoftSettings
    metric_names = (*ActorCritic.metric_names, "temperature", "entropy")
    unlogged = (*ActorCritic.unlogged, "loss_temperature")

    def make_actor(self) -> nn.Module:
        return SquashedGaussianActor(self.make_trunk(), self.settings.hidden_dim, self.action_dim)

    def make_loss(self, **options: Any) -> Any:
        return super().make_loss(initial_temperature=self.settings.temperature.initial, **options)

    def setup(self) -> None:
        super().setup()
        lr, betas = self.settings.temperature.lr, (self.settings.temperature.beta1, 0.999)
        group = {"params": [self.loss.log_temperature], "lr": lr, "betas": betas}
        self.actor_optimiser.add_param_group(group)


class DrQv2SAC(SoftActorCritic):
    """`agent.base=sac`: DrQ-v2's own update, with entropy in place of scheduled noise."""

    class Settings(SoftSettings):
        base: Literal["sac"]

    Loss = SoftLoss


class SAC(SoftActorCritic):
    """The pixel SAC of Yarats et al. With an augmentation in the replay, it is RAD."""

    class Settings(SoftSettings):
        actor_every_updates: PositiveInt

    settings: Settings
    Loss: Any = SACLoss

    @property
    def branch(self) -> bool:
        """Whether the actor and the targets move in this update."""
        return self.updates % self.settings.actor_every_updates == 0

    def update(self, batch: TensorDictBase) -> Any:
        self.descend(self.critic_optimiser, self.loss.qvalue_loss(batch)[0])
        if self.branch:
            with torch.no_grad():  # The actor sees through the encoder that has just changed.
                features = self.encoder(first_view(batch[self.key], batch))
            self.descend(self.actor_optimiser, self.loss.actor_loss(features))
            self.loss.update_targets(self.settings.tau, self.settings.trunk_tau)


class DrQ(SAC):
    class Settings(SAC.Settings):
        views: PositiveInt

    settings: Settings
    Loss = DrQLoss

    @property
    def views(self) -> int:
        return self.settings.views


def first_view(entry: Tensor, batch: TensorDictBase) -> Tensor:
    return entry[:, 0] if batch.ndim > 1 else entry
