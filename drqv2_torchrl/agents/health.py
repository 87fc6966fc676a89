"""Signs of a network that has stopped learning. They are taken now and then, between updates."""

from typing import Any

import torch
from torch import Tensor, nn

from drqv2_torchrl.agents import state
from drqv2_torchrl.agents.policy import Policy

SAMPLES = 64

_DORMANT_BELOW = 0.025  # of the layer's mean activation, as in DrM (arXiv 2310.19668)


def metric_names(agent: Any) -> list[str]:
    return [*_weights_by_metric(agent), *_dormant_names(agent.policy)]


def gradient_norms(agent: nn.Module) -> dict[str, Tensor]:
    """Each network's root mean square norm over about the last 1000 updates.

    Adam already keeps the mean of the squared gradients, so no update has to do anything for it.
    """
    norms = {}
    for name, weights in _weights_by_metric(agent).items():
        squares = [
            moments["exp_avg_sq"].sum() / (1 - group["betas"][1] ** moments["step"])
            for weight, (optimiser, group) in weights.items()
            if (moments := optimiser.state.get(weight))
        ]
        if squares:
            norms[name] = torch.stack(squares).sum().sqrt()
    return norms


@torch.no_grad()
def dormant_shares(policy: Policy, seen: Any) -> dict[str, Tensor]:
    """Of the encoder's outputs, and of the units that feed the actor's later linear layers."""
    fed: list[Tensor] = []
    hooks = [
        layer.register_forward_pre_hook(lambda _, inputs: fed.append(inputs[0]))
        for layer in _linear_layers(policy.actor)[1:]
    ]
    try:
        features = policy.encoder(seen)
        policy.actor(features)
    finally:
        for hook in hooks:
            hook.remove()
    units = {"dormant_encoder": [features], "dormant_actor": fed}
    return {
        name: torch.cat([*map(_is_dormant, units[name])]).float().mean()
        for name in _dormant_names(policy)
        if units[name]
    }


def _is_dormant(activations: Tensor) -> Tensor:
    strength = activations.flatten(0, -2).float().abs().mean(0)
    return strength <= _DORMANT_BELOW * strength.mean()


def _dormant_names(policy: Policy) -> list[str]:
    has_units = {
        "dormant_encoder": any(True for _ in policy.encoder.parameters()),
        "dormant_actor": len(_linear_layers(policy.actor)) > 1,
    }
    return [name for name, has in has_units.items() if has]


def _linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)]


def _weights_by_metric(agent: nn.Module) -> dict[str, dict[Tensor, tuple[Any, dict]]]:
    """Each weight with the first Adam that trains it, and its group there."""
    trainers: dict[Tensor, tuple[Any, dict]] = {}
    for optimiser in state.optimisers_of(agent).values():
        for group in optimiser.param_groups if isinstance(optimiser, torch.optim.Adam) else ():
            trainers = dict.fromkeys(group["params"], (optimiser, group)) | trainers
    found: dict[str, dict[Tensor, tuple[Any, dict]]] = {}
    for part in ("encoder", "model", "actor", "critic"):
        if isinstance(network := getattr(agent, part, None), nn.Module):
            found[f"grad_norm_{part}"] = {
                weight: trainers[weight] for weight in network.parameters() if weight in trainers
            }
    return {name: weights for name, weights in found.items() if weights}
