"""`init_from`: another run's weights as the start of a new one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor

from drqv2_torchrl.agents import state
from drqv2_torchrl.agents.base import Agent
from drqv2_torchrl.config.method import as_typed
from drqv2_torchrl.config.tasks import is_external
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.checkpoints import weights_in

_TARGET = re.compile(r"^loss\.target_(?=\w+\.)")
_GIVE_WEIGHTS_THEIR_MEANING = {"center_pixels", "conv_strides", "trunk_tanh"}
_EXPLORATION = (".log_temperature", ".log_std")


@torch.no_grad()
def start_from(agent: Agent, source: Path) -> str:
    """Take each layer that has the same name and shapes, and say which those were.

    Targets take their online network's weights. Optimisers and exploration start anew.
    """
    folder, frame, stored = weights_in(source)
    theirs = yaml.safe_load(folder.config.read_bytes())  # Checking it would need its code.
    is_same_scene = _scene(theirs) == _scene(agent.config.model_dump())
    given = {_plain(name): tensor for name, tensor in stored.items()}
    layers: dict[str, dict[str, Tensor]] = {}
    for name, tensor in state.tensors_of(agent).items():
        if not name.endswith(_EXPLORATION):
            layers.setdefault(name.rpartition(".")[0], {})[_plain(_TARGET.sub("", name))] = tensor

    fits = {}
    for layer, tensors in layers.items():
        is_fit = all(name in given and given[name].shape == t.shape for name, t in tensors.items())
        if is_fit:
            for name, tensor in tensors.items():
                tensor.copy_(given[name])
            module = agent.get_submodule(layer)
            if is_same_scene and getattr(module, "needs_fitting", False):
                module.needs_fitting = False  # type: ignore[assignment]
        if any(tensor.requires_grad for tensor in tensors.values()):
            fits[_plain(f"{layer}.").rstrip(".")] = is_fit
    if not any(fits.values()):
        raise UserError(f"init_from={source}: none of its layers fits this agent and observation")
    own = agent.settings.model_dump()
    unlike = {
        f"agent.{key}": theirs["agent"][key]
        for key in own.keys() & theirs["agent"].keys() & _GIVE_WEIGHTS_THEIR_MEANING
        if own[key] != theirs["agent"][key]
    }
    if unlike and agent.config.sees_pixels and theirs["obs"] != "state":
        raise UserError(f"init_from={source}: its weights need {as_typed(unlike)}, as it had")
    return f"{source} at frame {frame:,}: {_in_words(fits)}"


def _scene(settings: Mapping[str, Any]) -> tuple[str, Any]:
    """The tasks of one domain look alike, so they can share a mean image."""
    env = settings["env"]
    return env if is_external(env) else env.partition("_")[0], settings.get("camera")


def _plain(name: str) -> str:
    """With `obs=both`, the layers for images lie one level deeper."""
    return name.replace(".image.", ".")


def _in_words(fits: Mapping[str, bool]) -> str:
    parts: dict[str, dict[str, bool]] = {}
    for layer, is_fit in fits.items():
        part, _, rest = layer.partition(".")
        parts.setdefault(part, {})[rest] = is_fit
    words = []
    for part, layers in parts.items():
        left = [layer for layer, is_fit in layers.items() if not is_fit]
        rest = f" except {', '.join(left)}" if left else ""
        words.append(f"{part} does not fit" if len(left) == len(layers) else f"{part} fits{rest}")
    return "; ".join(words)
