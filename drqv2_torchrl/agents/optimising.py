"""Gradient steps that need no word from the host."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn


def fused_adam(groups: Iterable[Any], lr: float, device: torch.device) -> torch.optim.Adam:
    return torch.optim.Adam(groups, lr=lr, fused=True, capturable=device.type == "cuda")


def descend(
    optimiser: torch.optim.Optimizer, entries: Mapping[str, Tensor], max_norm: float | None = None
) -> None:
    """One step on the sum of the entries named `loss_...`."""
    first, *others = (value for name, value in entries.items() if name.startswith("loss_"))
    optimiser.zero_grad()
    sum(others, first).backward()
    if max_norm is not None:
        nn.utils.clip_grad_norm_(weights_of(optimiser), max_norm)
    optimiser.step()


def weights_of(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimiser.param_groups for weight in group["params"]]
