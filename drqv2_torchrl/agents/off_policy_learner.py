"""One update of DrQ-v2, DrQ or RAD-SAC."""

from typing import Any

import torch
from tensordict import TensorDictBase

from drqv2_torchrl.agents.learner import Learner, RunningMeans
from drqv2_torchrl.agents.optimising import descend, fused_adam
from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.config.schema import OffPolicyConfig
from drqv2_torchrl.hardware.device import Compute
from drqv2_torchrl.keys import OBSERVATION_KEYS
from drqv2_torchrl.losses import ActorCriticLoss
from drqv2_torchrl.networks import GaussianActor, TwinCritic


class OffPolicyLearner(Learner):
    """Trains `policy`, which it moves to the device. An update never waits for the host."""

    def __init__(self, policy: Policy, compute: Compute) -> None:
        config, device = policy.config.agent, compute.device
        assert isinstance(config, OffPolicyConfig) and not isinstance(policy.actor, GaussianActor)
        self._config, self._key = config, OBSERVATION_KEYS[policy.config.obs]
        loss = ActorCriticLoss(
            policy.encoder,
            policy.actor,
            TwinCritic(policy.make_trunk(), config.hidden_dim, policy.shape.action_dim),
            target_encoder=config.target_encoder,
            initial_temperature=config.temperature.initial,
            saturation_penalty=config.saturation_penalty,
            observation_key=self._key,
            dtype=compute.dtype,
        ).to(device)
        self._augmentation = policy.to(device).augmentation

        actor_groups: list[dict[str, Any]] = [{"params": loss.actor.parameters()}]
        actor_metrics = ["loss_actor", "saturated_share"]
        if config.base == "sac":
            lr, betas = config.temperature.lr, (config.temperature.beta1, 0.999)
            actor_groups.append({"params": [loss.log_temperature], "lr": lr, "betas": betas})
            actor_metrics += ["temperature", "entropy"]
        critic_weights = [*loss.encoder.parameters(), *loss.critic.parameters()]
        self._critic_optimiser = fused_adam(critic_weights, config.lr, device)
        self._actor_optimiser = fused_adam(actor_groups, config.lr, device)
        self._critic_metrics = RunningMeans(["loss_qvalue", "q", "target_q"], device)
        self._actor_metrics = RunningMeans(actor_metrics, device)
        super().__init__(
            loss,
            [self._critic_optimiser, self._actor_optimiser],
            [self._critic_metrics, self._actor_metrics],
        )
        self._losses = (self._critic_loss, self._actor_loss)
        if policy.config.train.compile:
            self._losses = (torch.compile(self._critic_loss), torch.compile(self._actor_loss))

    @torch.enable_grad()
    def update(self, batch: TensorDictBase, with_actor: bool = True) -> None:
        critic_loss, actor_loss = self._losses
        entries, features, observations = critic_loss(batch)
        descend(self._critic_optimiser, entries)
        self._critic_metrics.add(entries)
        if with_actor:
            entries = actor_loss(features, observations)
            descend(self._actor_optimiser, entries)
            self._actor_metrics.add(entries)
            self.loss.update_targets(self._config.tau, self._config.trunk_tau)

    def _critic_loss(self, batch: TensorDictBase) -> tuple[dict, torch.Tensor, torch.Tensor]:
        views = self._augmentation(batch.expand(self._config.views, *batch.shape))
        entries, features = self.loss.qvalue_loss(views)
        return entries, features, views.get(self._key)[0]

    def _actor_loss(self, features: torch.Tensor, observations: torch.Tensor) -> dict:
        if self._config.reencode_for_actor:
            with torch.no_grad():
                features = self.loss.encode(observations)
        return self.loss.actor_loss(features)
