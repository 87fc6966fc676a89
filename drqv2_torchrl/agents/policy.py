"""The deterministic policy: what is evaluated, loaded and exported."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from drqv2_torchrl.agents import state
from drqv2_torchrl.augmentations import AugmentationPipeline
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.envs.source import EnvShape, to_bounds

_NUMBER, _TENSOR = "number:", "tensor:"


class Policy(nn.Module):
    """From a batch of raw observations to actions, with the preprocessing of acting time.

    With `obs=both` the batch is a mapping of `"pixels"` and `"observation"`.
    """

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
        self.config, self.shape = config, shape
        self.input_layout = _layout(shape.blank(1))
        self.augmentation, self.encoder, self.actor = augmentation, encoder, actor
        self.render_size = augmentation.render_size(config.image_size)
        self.register_buffer("action_low", torch.tensor(shape.action_low))
        self.register_buffer("action_high", torch.tensor(shape.action_high))
        self._first_variables = state.variables_of(self)
        self._first_tensors = set(self.state_dict())

    def forward(self, observations: Any) -> Tensor:
        """Actions within the task's own bounds, as dm_control or Gymnasium takes them."""
        return to_bounds(self.normalised(observations), self.action_low, self.action_high)

    def normalised(self, observations: Any) -> Tensor:
        """Actions in [-1, 1], as this package's environments take them."""
        return self.actor(self.features(observations))

    def features(self, observations: Any) -> Tensor:
        if (given := _layout(observations)) != self.input_layout:
            raise ValueError(f"the policy takes {self.input_layout}, not {given}")
        return self.encoder(self.augmentation.for_acting(observations))

    def blank_observations(self, count: int) -> Any:
        return self.shape.blank(count)

    def snapshot(self) -> dict[str, Tensor]:
        """Its weights and buffers, and the other attributes that training has changed."""
        entries = {
            name if name in self._first_tensors else _TENSOR + name: tensor
            for name, tensor in self.state_dict().items()
        }
        for name, value in state.changed_variables(self, self._first_variables).items():
            if isinstance(value, Tensor):
                entries[_TENSOR + name] = value
            elif "." in name:
                entries[_NUMBER + name] = torch.from_numpy(np.array(value))
        return {name: value.to("cpu", copy=True) for name, value in entries.items()}

    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        weights, variables = {}, dict(self._first_variables)
        for name, value in snapshot.items():
            if name.startswith(_NUMBER):
                variables[name.removeprefix(_NUMBER)] = value.item()
            elif name.startswith(_TENSOR):
                variables[name.removeprefix(_TENSOR)] = value
            else:
                weights[name] = value
        state.load_tensors(self.state_dict(), weights, self.config.agent.class_path)
        state.load_variables(self, variables, self.action_low.device)


def _layout(observations: Any) -> str:
    if isinstance(observations, Mapping):
        parts = sorted(f"{key}: {_layout(part)}" for key, part in observations.items())
        return "{" + ", ".join(parts) + "}"
    sizes = "".join(f", {size}" for size in observations.shape[1:])
    return f"{observations.dtype} [batch{sizes}]"
