"""What every agent's learner has: running metrics, and a state of plain tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from drqv2_torchrl.agents.optimising import weights_of


class RunningMeans:
    """Sums metrics on their device, and reads them back only when asked."""

    def __init__(self, names: Sequence[str], device: torch.device) -> None:
        self.names = list(names)
        self.sums = torch.zeros(len(names) + 1, device=device)  # the last one counts
        self._one = torch.ones((), device=device)

    def add(self, entries: Mapping[str, Tensor]) -> None:
        self.sums += torch.stack([*(entries[name].detach() for name in self.names), self._one])

    def take(self) -> dict[str, float]:
        *sums, count = self.sums.tolist()
        self.sums.zero_()
        return {name: total / count for name, total in zip(self.names, sums, strict=True) if count}


class Learner:
    """A loss module with its optimisers and metrics, and their state as plain tensors."""

    def __init__(
        self,
        loss: nn.Module,
        optimisers: Sequence[torch.optim.Optimizer],
        metrics: Sequence[RunningMeans],
    ) -> None:
        self.loss: Any = loss
        self._optimisers, self._metrics = optimisers, metrics
        self.metric_names = [name for means in metrics for name in means.names]

    def take_metrics(self) -> dict[str, float]:
        """Means over the updates since the last call."""
        return {name: mean for means in self._metrics for name, mean in means.take().items()}

    def state_dict(self) -> dict[str, Any]:
        names = {weight: name for name, weight in self.loss.named_parameters()}
        return {
            "networks": dict(self.loss.state_dict()),
            # By name, without the optimisers' settings: those depend on the device.
            "adam": {
                names[weight]: dict(state)
                for optimiser in self._optimisers
                for weight, state in optimiser.state.items()
            },
            "metrics": [means.sums for means in self._metrics],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loss.load_state_dict(state["networks"])
        names = {weight: name for name, weight in self.loss.named_parameters()}
        for optimiser in self._optimisers:
            for weight in weights_of(optimiser):
                for key, value in state["adam"].get(names[weight], {}).items():
                    # The fused kernel walks memory, so moments must be laid out like their weight.
                    like = weight.new_empty(()) if key == "step" else torch.empty_like(weight)
                    optimiser.state[weight][key] = like.copy_(value)
        for means, sums in zip(self._metrics, state["metrics"], strict=True):
            means.sums.copy_(sums)
