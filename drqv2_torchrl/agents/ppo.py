"""RAD with PPO. Observations are augmented when collected, and learned from as they were seen."""

from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.objectives.value.functional import generalized_advantage_estimate

from drqv2_torchrl.agents.base import Agent, AgentContext
from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.agents.ppo_learner import PPOLearner
from drqv2_torchrl.config.schema import PPOConfig
from drqv2_torchrl.hardware.memory import GIGABYTE
from drqv2_torchrl.keys import ACTION, DIVERGED, DONE, OBSERVATION_KEYS, REWARD, TERMINATED
from drqv2_torchrl.networks.layers import mixed_precision
from drqv2_torchrl.storage.tensor_files import TensorFolder


class PPOAgent(Agent):
    learner: PPOLearner

    def __init__(self, context: AgentContext) -> None:
        config = context.config
        assert isinstance(config.agent, PPOConfig)
        self._config, self._compute = config.agent, context.compute
        self._stopwatch, self._key = context.stopwatch, OBSERVATION_KEYS[config.obs]
        self.policy = Policy(config, context.shape)
        self.learner = PPOLearner(self.policy, context)

        envs = config.train.num_envs
        self._rollout = self._make_rollout(envs, -(-config.agent.rollout_steps // envs))
        self._time = 0
        rollouts = -(-config.steps(config.train.seed_frames) // self._rollout.numel())
        self.first_update_step = max(rollouts, 1) * self._rollout.numel()
        size = self._rollout.bytes() / GIGABYTE
        self.storage_note = f"rollouts of {self._rollout.numel():,} steps, {size:.2f} GB"

    def act(self, observations: Tensor, step: int) -> Tensor:
        with self._stopwatch("act"):
            entries = self._look_at(observations)
            self._rollout[:, self._time] = entries
            return entries[ACTION].clamp(-1, 1).cpu()

    def observe(self, transitions: TensorDictBase, step: int) -> None:
        latest, now = transitions.reshape(-1), self._rollout[:, self._time]
        now["reward"].copy_(latest[REWARD] * self._config.reward_scale)
        now["done"].copy_(latest[DONE])
        now["terminated"].copy_(latest[TERMINATED])
        if latest[DIVERGED].any():
            # Its outcome is unknown. Its expected value stands in, whatever the action was.
            diverged = self._compute.upload(latest[DIVERGED])
            now["reward"].copy_(now["value"].where(diverged, now["reward"]))
            now["terminated"].logical_or_(diverged)
        self._time += 1
        is_full = self._time == self._rollout.shape[1]
        # Elsewhere the next step's own value serves.
        if is_full or latest[DONE].any():
            with self._stopwatch("act"):
                now["next_value"].copy_(self._look_at(latest["next", self._key])["value"])
        if is_full:
            self._time = 0
            if step + len(latest) >= self.first_update_step:
                with self._stopwatch("update"):
                    self._learn_from(self.with_advantages().reshape(-1))

    def with_advantages(self) -> TensorDictBase:
        """The full rollout, with normalised advantages and value targets from GAE."""
        rollout = self._rollout
        value, done, next_value = rollout["value"], rollout["done"], rollout["next_value"].clone()
        next_value[:, :-1] = torch.where(done[:, :-1], next_value[:, :-1], value[:, 1:])
        advantage, value_target = generalized_advantage_estimate(
            self._config.discount,
            self._config.gae_lambda,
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
        rollout = {key: values[:, : self._time] for key, values in self._rollout.items()}
        return {"learner": self.learner.state_dict(), "rollout": rollout, "replay": {}}

    def load(self, state: dict[str, Any], replay_folder: TensorFolder) -> None:
        self.learner.load_state_dict(state["learner"])
        for key, values in state["rollout"].items():
            self._time = values.shape[1]
            self._rollout[key][:, : self._time] = values

    @torch.no_grad()
    def _look_at(self, observations: Tensor) -> TensorDict:
        batch = TensorDict({self._key: self._compute.upload(observations)}, [len(observations)])
        seen, loss = self.policy.augmentation(batch)[self._key], self.learner.loss
        # In the loss's own precision, so that the probability ratio starts at 1.
        with mixed_precision(seen, self._compute.dtype):
            features = loss.encoder(seen)
            sample, value = loss.actor.sample(features), loss.critic(features)
        return batch.update({ACTION: sample.action, "log_prob": sample.log_prob, "value": value})

    def _learn_from(self, steps: TensorDictBase) -> None:
        for _ in range(self._config.epochs):
            order = torch.randperm(len(steps), device=self._compute.device)
            for indices in order.split(self._config.batch_size):
                self.learner.update(steps[indices])

    def _make_rollout(self, envs: int, length: int) -> TensorDict:
        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(envs, length, *shape, dtype=dtype)

        entries = {
            self._key: zeros(*self.policy.seen_shape, dtype=self.policy.input_dtype),
            ACTION: zeros(self.policy.shape.action_dim),
            **{key: zeros(1) for key in ("log_prob", "value", "next_value", "reward")},
            **{key: zeros(1, dtype=torch.bool) for key in ("done", "terminated")},
        }
        return TensorDict(entries, [envs, length], device=self._compute.device)
