"""Which settings decide what a run learns, and which only how it is carried out."""

import functools
from collections.abc import Mapping
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from drqv2_torchrl.config.compose import flatten, load_config

# These keys and sections may change in the course of a run.
_OPERATIONAL = (
    "device",
    "precision",
    "train.frames",
    "train.cuda_graphs",
    "train.compile",
    "train.worker_timeout_seconds",
    "replay.storage",
    "eval",
    "checkpoint",
    "log",
)


def is_operational(key: str) -> bool:
    return key in _OPERATIONAL or key.partition(".")[0] in _OPERATIONAL


def learning_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The dotted keys that make a run's method: all but seed, task and the operational ones."""
    return {
        key: value
        for key, value in flatten(config).items()
        if key not in ("seed", "env") and not is_operational(key)
    }


def default_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """`learning_settings` as this task, agent, preset and observation have them by default."""
    return dict(_defaults(config["env"], config["agent"]["name"], config["preset"], config["obs"]))


@functools.cache
def _defaults(env: str, agent: str, preset: str, obs: str) -> dict[str, Any]:
    quoted_env = QuotedString(env, Quote.single).with_quotes()
    config = load_config([f"env={quoted_env}", f"agent={agent}", f"preset={preset}", f"obs={obs}"])
    return learning_settings(config.model_dump())
