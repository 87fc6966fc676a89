"""An agent's state as plain tensors and numbers, found without the agent's help."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from drqv2_torchrl.errors import UserError

Variable = float | Tensor


class RunningMeans:
    """Sums metrics on their device, and reads them back only when asked."""

    def __init__(self, names: Sequence[str], unlogged: Sequence[str], device: torch.device) -> None:
        self._first_names, self._unlogged = names, unlogged
        self._one = torch.ones((), device=device)
        self.sums: dict[str, Tensor] = {}
        """For each set of names that come together: their sums, then their count."""

    @property
    def names(self) -> list[str]:
        seen = (name for group in self.sums for name in group.split(","))
        return list(dict.fromkeys([*self._first_names, *seen]))

    def expect(self, names: Sequence[str]) -> None:
        """Give these their columns from the start."""
        self._first_names = [*self._first_names, *names]

    def add(self, entries: Mapping[str, Tensor]) -> None:
        logged = {name: value for name, value in entries.items() if name not in self._unlogged}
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


def optimisers_of(agent: nn.Module) -> dict[str, Optimizer]:
    return {name: value for name, value in vars(agent).items() if isinstance(value, Optimizer)}


def variables_of(agent: nn.Module) -> dict[str, Variable]:
    """The numbers and loose tensors of its modules and optimisers, such as counters and rates."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, holder in _holders(agent).items()
        for name, value in holder.items()
        if isinstance(value, int | float | Tensor) and name != "training"
    }


def changed_variables(agent: nn.Module, first: Mapping[str, Variable]) -> dict[str, Variable]:
    """The others follow from the settings, some of which may change on resuming."""
    return {
        name: value.detach() if isinstance(value, Tensor) else value
        for name, value in sorted(variables_of(agent).items())
        if isinstance(value, Tensor) or value != first.get(name)
    }


def load_variables(agent: nn.Module, stored: Mapping[str, Variable], device: torch.device) -> None:
    holders = _holders(agent)
    for name, value in stored.items():
        path, _, key = name.rpartition(".")
        own = holders[path].get(key)
        if not isinstance(value, Tensor):
            holders[path][key] = value
        elif isinstance(own, Tensor) and own.shape == value.shape:
            own.detach().copy_(value)  # It may be held in a second place.
        else:
            holders[path][key] = value.to(device, copy=True)


def _holders(agent: nn.Module) -> dict[str, dict[str, Any]]:
    return {path: vars(module) for path, module in agent.named_modules()} | {
        f"{name}.{number}": group
        for name, optimiser in optimisers_of(agent).items()
        for number, group in enumerate(optimiser.param_groups)
    }


def adopt_tensors(network: nn.Module) -> None:
    """Make buffers of plain tensor attributes, so they too move to the device and are saved."""
    for module in network.modules():
        for name, value in list(vars(module).items()):
            whose = f"{type(module).__name__}.{name}"
            if isinstance(value, LRScheduler):
                raise UserError(
                    f"checkpoints and CUDA graphs would miss {whose}. Give the optimiser a tensor "
                    "as its lr, and fill that in schedule(step)."
                )
            if type(value) is Tensor and not value.grad_fn:
                if value.requires_grad:
                    raise UserError(f"{whose} must be an nn.Parameter")
                delattr(module, name)
                module.register_buffer(name, value)


def move(agent: nn.Module, device: torch.device) -> None:
    """Unlike with `to`, a tensor that is held in two places stays one."""
    moved: dict[Tensor, Tensor] = {}
    buffers: list[Any] = [module._buffers for module in agent.modules()]
    for holder in (*buffers, *_holders(agent).values()):
        for name, value in holder.items():
            if type(value) is Tensor:
                holder[name] = moved.setdefault(value, value.to(device))
    agent.to(device)


def weights_of(optimiser: Optimizer) -> list[Tensor]:
    return [weight for group in optimiser.param_groups for weight in group["params"]]


def check_all_is_trained(agent: nn.Module) -> None:
    weights, whose = dict(agent.named_parameters()), type(agent).__name__
    own, trained = set(weights.values()), set()
    for name, optimiser in optimisers_of(agent).items():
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
