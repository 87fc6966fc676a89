"""One gradient step of PPO."""

import torch
from tensordict import TensorDictBase

from drqv2_torchrl.agents.base import AgentContext
from drqv2_torchrl.agents.learner import Learner, RunningMeans
from drqv2_torchrl.agents.optimising import descend, fused_adam
from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.config.schema import PPOConfig
from drqv2_torchrl.keys import OBSERVATION_KEYS
from drqv2_torchrl.losses import PPOLoss
from drqv2_torchrl.networks import ValueCritic

_METRICS = ("loss_actor", "loss_value", "entropy", "ratio_error", "saturated_share")


class PPOLearner(Learner):
    def __init__(self, policy: Policy, context: AgentContext) -> None:
        config, device = context.config.agent, context.compute.device
        assert isinstance(config, PPOConfig)
        self._config = config
        loss = PPOLoss(
            policy.encoder,
            policy.to(device).actor,  # type: ignore[arg-type]
            ValueCritic(policy.make_trunk(), config.hidden_dim),
            clip=config.clip,
            value_weight=config.value_weight,
            entropy_weight=config.entropy_weight,
            observation_key=OBSERVATION_KEYS[context.config.obs],
            dtype=context.compute.dtype,
        ).to(device)
        self._optimiser = fused_adam(loss.parameters(), config.lr, device)
        self._means = RunningMeans(_METRICS, device)
        super().__init__(loss, [self._optimiser], [self._means])

    @torch.enable_grad()
    def update(self, batch: TensorDictBase) -> None:
        entries = self.loss(batch)
        descend(self._optimiser, entries, self._config.max_grad_norm)
        self._means.add(entries)
