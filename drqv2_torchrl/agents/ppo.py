"""RAD with PPO. Observations are augmented when collected, and learned from as they were seen."""

import functools
import math
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from tensordict import TensorDict, TensorDictBase
from torch import Tensor, nn
from torchrl.objectives import LossModule
from torchrl.objectives.value.functional import generalized_advantage_estimate

from drqv2_torchrl.agents import health
from drqv2_torchrl.agents.base import Entries, Workplace, adam
from drqv2_torchrl.agents.drqv2 import (
    MLP,
    AnyTrunk,
    NetworkSettings,
    PixelNetworks,
    Sample,
    saturated_share,
)
from drqv2_torchrl.agents.sac import gaussian_log_prob
from drqv2_torchrl.config.schema import Fraction
from drqv2_torchrl.envs.source import observed
from drqv2_torchrl.keys import ACTION, BOTH, DIVERGED, DONE, PIXELS, REWARD, STATE, TERMINATED
from drqv2_torchrl.system.machine import GIGABYTE
from drqv2_torchrl.system.tensor_files import TensorFolder


class GaussianActor(nn.Module):
    """A Gaussian with one learned σ per action element."""

    def __init__(
        self, trunk: AnyTrunk, hidden: int, action_dim: int, initial_std: float = 1.0
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = MLP(trunk.out_features, hidden, action_dim, gain=0.01)
        self.log_std = nn.Parameter(torch.full((action_dim,), math.log(initial_std)))

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.trunk(features)).tanh()

    def sample(self, features: Tensor) -> Sample:
        """An unclamped action; the environment clamps it."""
        pre_tanh = self.head(self.trunk(features))
        mean = pre_tanh.tanh()
        action = mean + self.log_std.exp() * torch.randn_like(mean)
        return Sample(action, pre_tanh, self.log_prob(action, mean))

    def log_prob(self, action: Tensor, mean: Tensor) -> Tensor:
        return gaussian_log_prob((action - mean) / self.log_std.exp(), self.log_std)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum()


class ValueCritic(nn.Module):
    def __init__(self, trunk: AnyTrunk, hidden: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = MLP(trunk.out_features, hidden, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.trunk(features))


class PPOLoss(LossModule):
    """Policy, value and entropy losses from one pass of an encoder that all three train.

    A batch holds the observation as the policy saw it, `"action"`, its `"log_prob"` at the time,
    `"advantage"` and `"value_target"`.
    """

    def __init__(
        self,
        encoder: nn.Module,
        actor: GaussianActor,
        critic: nn.Module,
        *,
        clip: float = 0.2,
        value_weight: float = 0.5,
        entropy_weight: float = 0.0,
        observation_key: str = PIXELS,
    ) -> None:
        super().__init__()
        self.encoder, self.actor, self.critic = encoder, actor, critic
        self.clip, self.value_weight, self.entropy_weight = clip, value_weight, entropy_weight
        self.observation_key = observation_key
        self.in_keys = [observation_key, ACTION, "log_prob", "advantage", "value_target"]

    def forward(self, batch: TensorDictBase) -> TensorDict:
        return TensorDict(self.clipped_loss(batch), batch_size=())

    def clipped_loss(self, batch: TensorDictBase) -> Entries:
        features, advantage = self.encoder(batch[self.observation_key]), batch["advantage"]
        mean, value = self.actor(features), self.critic(features)
        ratio = (self.actor.log_prob(batch[ACTION], mean) - batch["log_prob"]).exp()
        clipped = ratio.clamp(1 - self.clip, 1 + self.clip)
        entropy = self.actor.entropy()
        return {
            "loss_actor": -torch.minimum(ratio * advantage, clipped * advantage).mean(),
            "loss_value": self.value_weight * (value - batch["value_target"]).square().mean(),
            "loss_entropy": -self.entropy_weight * entropy,
            "entropy": entropy.detach(),
            "ratio_error": (ratio.detach() - 1).abs().mean(),
            "saturated_share": saturated_share(mean),
        }


class PPO(PixelNetworks):
    class Settings(NetworkSettings):
        batch_size: PositiveInt
        discount: Fraction
        reward_scale: PositiveFloat
        rollout_steps: PositiveInt
        epochs: PositiveInt
        gae_lambda: Fraction
        clip: PositiveFloat
        value_weight: NonNegativeFloat
        entropy_weight: NonNegativeFloat
        max_grad_norm: PositiveFloat
        initial_std: PositiveFloat

    settings: Settings
    Loss: Any = PPOLoss
    on_policy = True
    actor_needs = ("sample", "log_prob", "entropy")
    metric_names = ("loss_actor", "loss_value", "entropy", "ratio_error", "saturated_share")
    unlogged = ("loss_entropy",)

    def make_actor(self) -> nn.Module:
        hidden, std = self.settings.hidden_dim, self.settings.initial_std
        return GaussianActor(self.make_trunk(), hidden, self.action_dim, std)

    def make_critic(self) -> nn.Module:
        return ValueCritic(self.make_trunk(), self.settings.hidden_dim)

    def make_loss(self, **options: Any) -> Any:
        options |= self.settings.model_dump(include={"clip", "value_weight", "entropy_weight"})
        return self.Loss(self.encoder, self.actor, self.critic, observation_key=self.key, **options)

    def setup(self) -> None:
        self.critic = self.make_critic()
        self.probe("critic", self.critic, self.blank_features(), width=1)
        self.loss = self.make_loss()
        self.optimiser = adam(self.loss.parameters(), self.settings.lr)

    def update(self, batch: TensorDictBase) -> None:
        self.descend(self.optimiser, self.loss.clipped_loss(batch), self.settings.max_grad_norm)

    def prepare(self, workplace: Workplace) -> None:
        super().prepare(workplace)
        envs = self.config.train.num_envs
        self._rollout = self._make_rollout(envs, -(-self.settings.rollout_steps // envs))
        self._time = 0
        self._look = self.graphed(self._sample_and_value)
        # A graph has one shape, and an epoch's last batch may be smaller.
        self._updater = functools.cache(lambda size: self.graphed(self.learning(self.update)))
        size, gigabytes = self._rollout.numel(), self._rollout.bytes() / GIGABYTE
        self.storage_note = f"rollouts of {size:,} steps, {gigabytes:.2f} GB"

    @property
    def first_update_step(self) -> int:
        size = self._rollout.numel()
        return max(-(-self.config.steps(self.config.train.seed_frames) // size), 1) * size

    def act(self, observations: Any, step: int) -> Tensor:
        self.schedule(step)
        entries = self._look_at(observations)
        self._rollout[:, self._time] = entries
        return entries[ACTION].clamp(-1, 1).cpu()

    def store(self, transitions: TensorDictBase) -> None:
        latest, now = transitions.reshape(-1), self._rollout[:, self._time]
        now["reward"].copy_(latest[REWARD] * self.settings.reward_scale)
        now["done"].copy_(latest[DONE])
        now["terminated"].copy_(latest[TERMINATED])
        if latest[DIVERGED].any():
            # Its outcome is unknown. Its expected value stands in, whatever the action was.
            diverged = self.compute.upload(latest[DIVERGED])
            now["reward"].copy_(now["value"].where(diverged, now["reward"]))
            now["terminated"].logical_or_(diverged)
        self._time += 1
        # Elsewhere the next step's own value serves.
        if self._time == self._rollout.shape[1] or latest[DONE].any():
            now["next_value"].copy_(self._look_at(observed(latest["next"], self.key))["value"])

    def launch_updates(self, step: int) -> None:
        if self._time < self._rollout.shape[1]:
            return
        self._time = 0
        if step + self.config.train.num_envs >= self.first_update_step:
            steps = self.with_advantages().reshape(-1)
            for _ in range(self.settings.epochs):
                order = torch.randperm(len(steps), device=self.compute.device)
                for indices in order.split(self.settings.batch_size):
                    self._updater(len(indices))(steps[indices])
            self.log_health(steps[order[: health.SAMPLES]][self.key])

    def with_advantages(self) -> TensorDictBase:
        """The full rollout, with normalised advantages and value targets from GAE."""
        rollout = self._rollout
        value, done, next_value = rollout["value"], rollout["done"], rollout["next_value"].clone()
        next_value[:, :-1] = torch.where(done[:, :-1], next_value[:, :-1], value[:, 1:])
        advantage, value_target = generalized_advantage_estimate(
            self.settings.discount,
            self.settings.gae_lambda,
            *(part.cpu() for part in (value, next_value, rollout["reward"], done)),
            terminated=rollout["terminated"].cpu(),
        )
        advantage = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
        return rollout.copy().update({"advantage": advantage, "value_target": value_target})

    def abandon_episode(self, index: int) -> None:
        if self._time:
            last = self._rollout[index, self._time - 1]
            last["next_value"].copy_(last["value"])
            last["done"].fill_(True)

    def save(self, replay_folder: TensorFolder) -> dict[str, Any]:
        rollout = self._rollout[:, : self._time].to_dict()
        return super().save(replay_folder) | {"rollout": rollout}

    def load(self, saved: dict[str, Any], replay_folder: TensorFolder) -> None:
        super().load(saved, replay_folder)
        for key, values in TensorDict(saved["rollout"]).items(True, True):
            self._time = values.shape[1]
            self._rollout[key][:, : self._time] = values

    def _look_at(self, observations: Any) -> TensorDict:
        with self.acting():
            entries = self._look(self.compute.upload(observations))
        return TensorDict(entries, [len(observations)])

    @torch.no_grad()
    def _sample_and_value(self, observations: Any) -> dict[str, Tensor]:
        entries = dict(observations) if self.key == BOTH else {self.key: observations}
        batch = TensorDict(entries, [len(observations)])
        seen = observed(self.policy.augmentation(batch), self.key)
        # In the loss's own precision, so that the probability ratio starts at 1.
        with self.compute.mixed_precision():
            features = self.encoder(seen)
            sample, value = self.actor.sample(features), self.critic(features)
        return {self.key: seen, ACTION: sample.action, "log_prob": sample.log_prob, "value": value}

    def _make_rollout(self, envs: int, length: int) -> TensorDict:
        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(envs, length, *shape, dtype=dtype)

        seen = zeros(*self.seen_shape, dtype=self.shape.dtype)
        entries = {
            self.key: {PIXELS: seen, STATE: zeros(size)} if (size := self.shape.state) else seen,
            ACTION: zeros(self.action_dim),
            **{key: zeros(1) for key in ("log_prob", "value", "next_value", "reward")},
            **{key: zeros(1, dtype=torch.bool) for key in ("done", "terminated")},
        }
        return TensorDict(entries, [envs, length], device=self.compute.device)
