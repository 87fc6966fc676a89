"""The clipped PPO loss."""

import torch
from tensordict import TensorDict, TensorDictBase
from torch import nn
from torchrl.objectives import LossModule

from drqv2_torchrl.keys import ACTION, PIXELS
from drqv2_torchrl.losses.diagnostics import saturated_share
from drqv2_torchrl.networks import GaussianActor, ValueCritic
from drqv2_torchrl.networks.layers import mixed_precision


class PPOLoss(LossModule):
    """Policy, value and entropy losses from one pass of an encoder that all three train.

    A batch holds the observation as the policy saw it, `"action"`, its `"log_prob"` at the time,
    `"advantage"` and `"value_target"`.
    """

    def __init__(
        self,
        encoder: nn.Module,
        actor: GaussianActor,
        critic: ValueCritic,
        *,
        clip: float = 0.2,
        value_weight: float = 0.5,
        entropy_weight: float = 0.0,
        observation_key: str = PIXELS,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.encoder, self.actor, self.critic = encoder, actor, critic
        self.clip, self.value_weight, self.entropy_weight = clip, value_weight, entropy_weight
        self.observation_key, self.dtype = observation_key, dtype
        self.in_keys = [observation_key, ACTION, "log_prob", "advantage", "value_target"]

    def forward(self, batch: TensorDictBase) -> TensorDict:
        observations, advantage = batch[self.observation_key], batch["advantage"]
        with mixed_precision(observations, self.dtype):
            features = self.encoder(observations)
            mean, value = self.actor(features), self.critic(features)
        ratio = (self.actor.log_prob(batch[ACTION], mean) - batch["log_prob"]).exp()
        clipped = ratio.clamp(1 - self.clip, 1 + self.clip)
        entropy = self.actor.entropy()
        entries = {
            "loss_actor": -torch.minimum(ratio * advantage, clipped * advantage).mean(),
            "loss_value": self.value_weight * (value - batch["value_target"]).square().mean(),
            "loss_entropy": -self.entropy_weight * entropy,
            "entropy": entropy.detach(),
            "ratio_error": (ratio.detach() - 1).abs().mean(),
            "saturated_share": saturated_share(mean),
        }
        return TensorDict(entries, batch_size=())
