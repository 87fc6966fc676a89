"""An agent's state as plain tensors and numbers, found without the agent's help."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from drqv2_torchrl.errors import UserError

# They are multiples of what is logged beside them.
_UNLOGGED = ("loss_saturation", "loss_temperature", "loss_entropy")


class RunningMeans:
    """Sums metrics on their device, and reads them back only when asked."""

    def __init__(self, names: Sequence[str], device: torch.device) -> None:
        self._first_names, self._one = names, torch.ones((), device=device)
        self.sums: dict[str, Tensor] = {}
        """For each set of names that come together: their sums, then their count."""

    @property
    def names(self) -> list[str]:
        seen = (name for group in self.sums for name in group.split(","))
        return list(dict.fromkeys([*self._first_names, *seen]))

    def add(self, entries: Mapping[str, Tensor]) -> None:
        logged = {name: value for name, value in entries.items() if name not in _UNLOGGED}
        if (group := ",".join(logged)) not in self.sums:
            for name, value in logged.items():
                if not (re.fullmatch(r"[A-Za-z][\w./]*", name, re.ASCII)):
                    raise UserError(f"the metric {name!r} must be named by letters, digits and _./")
                if not isinstance(value, Tensor) or value.ndim:
                    raise UserError(f"{name} must be a tensor of shape [], not {describe(value)}")
            if not logged:
                return
            self.sums[group] = self._one.new_zeros(len(logged) + 1)
        self.sums[group] += torch.stack([*(v.detach().float() for v in logged.values()), self._one])

    def take(self) -> dict[str, float]:
        """Means since the last call."""
        totals: dict[str, tuple[float, float]] = {}
        for group, sums in self.sums.items():
            *values, count = sums.tolist()
            sums.zero_()
            for name, value in zip(group.split(","), values, strict=True):
                total, earlier = totals.get(name, (0.0, 0.0))
                totals[name] = total + value, earlier + count
        return {name: total / count for name, (total, count) in totals.items() if count}


def describe(value: Any) -> str:
    return (
        f"shape {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
    )


def tensors_of(agent: nn.Module) -> dict[str, Tensor]:
    """Weights and buffers, each once however many modules share it."""
    return dict(agent.named_parameters()) | dict(agent.named_buffers())


def numbers_of(agent: nn.Module) -> dict[str, float]:
    """The attributes of its modules that are Python numbers, such as counters."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, module in agent.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float)
    }


def load_numbers(agent: nn.Module, numbers: Mapping[str, float]) -> None:
    for name, value in numbers.items():
        path, _, attribute = name.rpartition(".")
        setattr(agent.get_submodule(path), attribute, value)


def adopt_tensors(agent: nn.Module) -> None:
    """Make buffers of plain tensor attributes, so they too move to the device and are saved."""
    for module in agent.modules():
        for name, value in list(vars(module).items()):
            if type(value) is Tensor and not name.startswith("_") and not value.grad_fn:
                delattr(module, name)
                if value.requires_grad:
                    raise UserError(f"{type(module).__name__}.{name} must be an nn.Parameter")
                module.register_buffer(name, value, persistent=False)


def weights_of(optimiser: Optimizer) -> list[Tensor]:
    return [weight for group in optimiser.param_groups for weight in group["params"]]


def check_all_is_trained(agent: nn.Module, optimisers: Mapping[str, Optimizer]) -> None:
    weights, whose = dict(agent.named_parameters()), type(agent).__name__
    own, trained = set(weights.values()), set()
    for name, optimiser in optimisers.items():
        trained.update(weights_of(optimiser))
        if not own.issuperset(weights_of(optimiser)):
            raise UserError(
                f"{whose}.{name} trains weights that checkpoints would miss; "
                "make their module an attribute of the agent or of its loss"
            )
    for name, weight in weights.items():
        if weight.requires_grad and weight not in trained:
            raise UserError(
                f"no optimiser that is an attribute of {whose} trains {name}; "
                "add one in setup(), or freeze the weight with requires_grad_(False)"
            )


@torch.no_grad()
def load_tensors(own: Mapping[str, Tensor], stored: Mapping[str, Tensor], whose: str) -> None:
    for name in sorted({*own, *stored}):
        shapes = [describe(each[name]) if name in each else "none" for each in (stored, own)]
        if shapes[0] != shapes[1]:
            raise UserError(
                f"the run's checkpoint does not fit {whose}: for {name} it has {shapes[0]}, "
                f"and the code has {shapes[1]}. Was the code changed since?"
            )
    for name, tensor in own.items():
        tensor.copy_(stored[name])


def optimiser_state(optimiser: Optimizer, agent: nn.Module) -> dict[str, Any]:
    """By the weights' names, without the optimiser's settings: those depend on the device."""
    names: dict[Tensor, str] = {weight: name for name, weight in agent.named_parameters()}
    return {names[weight]: dict(state) for weight, state in optimiser.state.items()}


def load_optimiser(optimiser: Optimizer, agent: nn.Module, stored: Mapping[str, Any]) -> None:
    names: dict[Tensor, str] = {weight: name for name, weight in agent.named_parameters()}
    for group in optimiser.param_groups:
        counts_on_device = group.get("fused") or group.get("capturable")
        for weight in group["params"]:
            for key, value in stored.get(names[weight], {}).items():
                if isinstance(value, Tensor) and key != "step" and value.shape == weight.shape:
                    # The fused kernel walks memory, so moments must be laid out like their weight.
                    value = torch.empty_like(weight).copy_(value)
                elif isinstance(value, Tensor):
                    value = value.to(weight.device if counts_on_device else "cpu", copy=True)
                optimiser.state[weight][key] = value
