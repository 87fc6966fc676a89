"""The losses of DrQ-v2, DrQ and RAD-SAC."""

import copy
import math
from typing import TypeVar

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor, nn
from torchrl.objectives import LossModule

from drqv2_torchrl.keys import ACTION, DISCOUNT, PIXELS, REWARD
from drqv2_torchrl.losses.diagnostics import saturated_share
from drqv2_torchrl.networks import NoisyActor, SquashedGaussianActor, TwinCritic
from drqv2_torchrl.networks.layers import mixed_precision

Entries = dict[str, Tensor]
ModuleT = TypeVar("ModuleT", bound=nn.Module)


class ActorCriticLoss(LossModule):
    """Twin-Q losses in the style of TD3, where only the critic trains the encoder.

    A batch is shaped `[B]`, or `[views, B]` with several augmented views of each sample. With a
    `SquashedGaussianActor` the losses are SAC's, with a learned temperature.

    Args:
        target_encoder: whether the target critic sees the next observation through a target copy
            of the encoder. Without one, an update takes two encoder passes.
        saturation_penalty: the weight of the actor's squared output before its tanh. The papers
            have none; at high learning rates it keeps the actor from sticking at its bounds.
        dtype: the precision of the large matrix products. Losses are always float32.
    """

    def __init__(
        self,
        encoder: nn.Module,
        actor: NoisyActor | SquashedGaussianActor,
        critic: TwinCritic,
        *,
        target_encoder: bool = False,
        initial_temperature: float = 0.1,
        saturation_penalty: float = 0.0,
        observation_key: str = PIXELS,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.encoder, self.actor, self.critic = encoder, actor, critic
        self.target_critic = _frozen_copy(critic)
        self.target_encoder = _frozen_copy(encoder) if target_encoder else None
        if isinstance(actor, SquashedGaussianActor):
            self.log_temperature = nn.Parameter(torch.tensor(math.log(initial_temperature)))
        self.saturation_penalty = saturation_penalty
        self.observation_key, self.dtype = observation_key, dtype
        self.in_keys = [observation_key, ACTION, ("next", observation_key), REWARD, DISCOUNT]

    def forward(self, batch: TensorDictBase) -> TensorDict:
        """All losses at once. The papers instead step the critic before taking the actor's loss."""
        critic_entries, features = self.qvalue_loss(batch)
        return TensorDict(critic_entries | self.actor_loss(features), batch_size=())

    def qvalue_loss(self, batch: TensorDictBase) -> tuple[Entries, Tensor]:
        """`loss_qvalue` and diagnostics, and the first view's detached features."""
        size = batch.shape[-1]

        def flat(key: str | tuple[str, str]) -> Tensor:
            return batch.get(key).flatten(0, batch.ndim - 1)

        target = self.td_target(flat(("next", self.observation_key)), flat(REWARD), flat(DISCOUNT))
        target = target.view(-1, size, 1).mean(0)
        features = self.encode(flat(self.observation_key))
        with mixed_precision(features, self.dtype):
            q = self.critic(features, flat(ACTION)).view(-1, size, 2)
        # The mean over the batch, summed over views and heads.
        loss = (q - target).square().sum() / size
        entries = {"loss_qvalue": loss, "q": q.detach().mean(), "target_q": target.mean()}
        return entries, features[:size].detach()

    def actor_loss(self, features: Tensor) -> Entries:
        """`loss_actor`, SAC's `loss_temperature` and diagnostics. Neither reaches the critic."""
        features = features.detach()
        fixed_critic = {name: weight.detach() for name, weight in self.critic.named_parameters()}
        with mixed_precision(features, self.dtype):
            action, pre_tanh, log_prob = self.actor.sample(features)
            q = torch.func.functional_call(self.critic, fixed_critic, (features, action))
        entries = {
            "loss_actor": -self._value(q, log_prob).mean(),
            "saturated_share": saturated_share(pre_tanh.tanh()),
        }
        if self.saturation_penalty:
            entries["loss_saturation"] = self.saturation_penalty * pre_tanh.square().mean()
        if log_prob is not None:
            temperature, entropy = self.log_temperature.exp(), -log_prob.detach().mean()
            target_entropy = -action.shape[-1]
            entries["loss_temperature"] = temperature * (entropy - target_entropy)
            entries |= {"temperature": temperature.detach(), "entropy": entropy}
        return entries

    @torch.no_grad()
    def td_target(self, next_observations: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
        features = self.encode(next_observations)
        with mixed_precision(features, self.dtype):
            action, _, log_prob = self.actor.sample(features)
            if self.target_encoder is not None:
                features = self.target_encoder(next_observations)
            q = self.target_critic(features, action)
        return reward + discount * self._value(q, log_prob)

    def encode(self, observations: Tensor) -> Tensor:
        with mixed_precision(observations, self.dtype):
            return self.encoder(observations)

    @torch.no_grad()
    def update_targets(self, tau: float, trunk_tau: float) -> None:
        """Move the target's Q heads by `tau`, and its trunk and encoder by `trunk_tau`."""
        for target, online, rate in (
            (self.target_critic.heads, self.critic.heads, tau),
            (self.target_critic.trunk, self.critic.trunk, trunk_tau),
            (self.target_encoder, self.encoder, trunk_tau),
        ):
            if target is not None and (weights := tuple(target.parameters())):
                torch._foreach_lerp_(weights, tuple(online.parameters()), rate)

    def _value(self, q: Tensor, log_prob: Tensor | None) -> Tensor:
        value = q.amin(-1, keepdim=True)
        return value if log_prob is None else value - self.log_temperature.detach().exp() * log_prob


def _frozen_copy(module: ModuleT) -> ModuleT:
    return copy.deepcopy(module).requires_grad_(False)
