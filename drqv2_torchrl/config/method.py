"""Which settings decide what a run learns, and which only how it is carried out."""

import functools
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from drqv2_torchrl.config.compose import flatten, load_config
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.tasks import CONF_DIR, is_external
from drqv2_torchrl.config.validation import validate
from drqv2_torchrl.errors import UserError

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


def with_new_keys(stored: Any) -> Any:
    """Format 1 had no `camera`, and its runs keep the view that they learned from."""
    if not isinstance(stored, dict):
        return stored
    drew_itself = is_external(str(stored.get("env"))) and stored.get("obs") == "pixels"
    return {"camera": "own" if drew_itself else "auto"} | stored


def fixed_settings(config: Config) -> dict[str, Any]:
    """The dotted keys that a run's state depends on."""
    settings = flatten(config.model_dump(mode="json"))
    return {key: value for key, value in settings.items() if not is_operational(key)}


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
    # A user's own preset counts as changes to the paper's.
    base = preset if (CONF_DIR / "preset" / f"{preset}.yaml").is_file() else "paper"
    config = load_config([f"env={quoted_env}", f"agent={agent}", f"preset={base}", f"obs={obs}"])
    return learning_settings(config.model_dump() | {"preset": preset})


def changed_settings(stored: Config, wanted: Config) -> dict[str, tuple[Any, Any]]:
    """The stored and the wanted value of each dotted key in which they differ."""
    old, new = flatten(stored.model_dump()), flatten(wanted.model_dump())
    return {key: (value, new.get(key)) for key, value in old.items() if value != new.get(key)}


def changed_fixed_settings(stored: Config, wanted: Config) -> str:
    """Names the first few settings that differ although a run's state depends on them."""
    changes = changed_settings(stored, wanted)
    keys = [key for key in changes if not is_operational(key)]
    # What the user typed comes before what follows from it.
    keys.sort(key=lambda key: key not in ("env", "agent.name", "preset", "obs"))
    return ", ".join(f"{key} is {changes[key][0]}, not {changes[key][1]}" for key in keys[:3])


def with_overrides(stored: Config, given: Mapping[str, Any], keys: Iterable[str]) -> Config:
    """A stored config with the values of the dotted `keys` taken from `given`."""
    merged = stored.model_dump()
    for key in keys:
        *sections, leaf = key.split(".")
        source, target = given, merged
        for section in sections:
            source, target = source[section], target.setdefault(section, {})
        if key != "agent" or source[leaf]["name"] != stored.agent.name:
            target[leaf] = source[leaf]
    wanted = validate(Config, merged)
    if changes := changed_fixed_settings(stored, wanted):
        raise UserError(f"the stored run depends on settings that cannot change: {changes}")
    return wanted


def overridden_settings(config: Config) -> dict[str, Any]:
    """The learning settings that differ from their defaults."""
    values = config.model_dump()
    defaults = default_settings(values)
    return {k: value for k, value in learning_settings(values).items() if value != defaults[k]}


def as_typed(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={_text(settings[key])}" for key in sorted(settings))


def _text(value: Any) -> str:
    """A value as it is typed on the command line."""
    if isinstance(value, list | tuple):
        items = [_text(item) for item in value]
        return f"[{','.join(items)}]" if len(items) > 1 else "".join(items) or "none"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_text(value[key])}" for key in sorted(value)) + "}"
    return value if isinstance(value, str) else json.dumps(value, default=str)


def default_name(config: Config) -> str:
    """The same for the same run, so that starting it again continues it."""
    parts = [config.env, config.agent.name]
    parts += [label for label in (config.obs, config.preset) if label not in ("pixels", "paper")]
    if changes := overridden_settings(config):
        parts.append(hashlib.sha256(json.dumps(changes, sort_keys=True).encode()).hexdigest()[:8])
    return re.sub(r"[^\w.-]", "-", "_".join([*parts, f"seed{config.seed}"]))
