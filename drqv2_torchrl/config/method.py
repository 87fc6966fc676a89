"""Which settings decide what a run learns, and which only how it is carried out."""

import functools
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from drqv2_torchrl.config.compose import unchecked_settings
from drqv2_torchrl.config.schema import CommonSettings, Config, flatten
from drqv2_torchrl.config.tasks import built_in, is_external
from drqv2_torchrl.config.user_code import BUILT_IN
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

_ONLY_FOR_PIXELS = (
    "image_size",
    "frame_stack",
    "render",
    "camera",
    "agent.conv_strides",
    "agent.conv_channels",
    "agent.center_pixels",
    "agent.feature_dim",
    "agent.trunk_tanh",
    "agent.trunk_tau",
)


def is_operational(key: str) -> bool:
    return key in _OPERATIONAL or key.partition(".")[0] in _OPERATIONAL


def fixed_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The dotted keys that a run's state depends on."""
    return {key: value for key, value in flatten(config).items() if not is_operational(key)}


def learning_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Of those, the ones that make its method."""
    return {k: value for k, value in fixed_settings(config).items() if k not in ("seed", "env")}


def default_settings(config: Mapping[str, Any], given: Mapping[str, Any] = {}) -> dict[str, Any]:
    """`learning_settings` as this task, preset, observation and agent's family have them.

    A user's YAML files count as changes to ours, since they may be edited between runs.
    """
    agent, typed = config["agent"], as_typed(given)
    defaults = _defaults(
        config["env"], str(agent.get("family")), config["preset"], config["obs"], typed
    )
    return defaults | {"agent.name": agent["name"]}


@functools.cache
def _defaults(env: str, family: str, preset: str, obs: str, typed: str) -> dict[str, Any]:
    overrides = [
        f"env={QuotedString(env, Quote.single).with_quotes()}",
        f"obs={obs}",
        *typed.split(),
    ]
    overrides += [f"preset={preset}"] if preset in built_in("preset") else []
    has_family = family in built_in("agent")
    settings = unchecked_settings([*overrides, f"agent={family}"] if has_family else overrides)
    agent = settings["agent"] if has_family else {}
    del settings["agent"]
    common = validate(CommonSettings, settings).model_dump(mode="json")
    return learning_settings(common | {"preset": preset, "agent": agent})


def changed_settings(stored: Config, wanted: Config) -> dict[str, tuple[Any, Any]]:
    """The stored and the wanted value of each dotted key in which they differ."""
    old, new = flatten(stored.model_dump()), flatten(wanted.model_dump())
    pairs = {key: (old.get(key), new.get(key)) for key in old | new}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def changed_fixed_settings(stored: Config, wanted: Config) -> str:
    """Names the first few settings that differ although a run's state depends on them."""
    changes = changed_settings(stored, wanted)
    keys = [key for key in changes if not is_operational(key)]
    # What the user typed comes before what follows from it.
    keys.sort(key=lambda key: key not in ("env", "agent.name", "agent.base", "preset", "obs"))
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
    if merged["agent"].get("base") != getattr(stored.agent, "base", None) is not None:
        merged["agent"] = given["agent"] | merged["agent"]  # The other base has other keys.
    wanted = validate(Config, merged)
    if changes := changed_fixed_settings(stored, wanted):
        raise UserError(f"the stored run depends on settings that cannot change: {changes}")
    return wanted


def overridden_settings(config: Config) -> dict[str, Any]:
    """The learning settings that differ from their defaults."""
    values = config.model_dump(mode="json")
    defaults, settings = default_settings(values), learning_settings(values)
    return {k: v for k, v in settings.items() if k not in defaults or v != defaults[k]}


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


def unused_settings(settings: Mapping[str, Any], env: str) -> dict[str, str]:
    """Of these dotted keys, those that change nothing, each with the setting that makes it so."""
    unused_with = {
        "obs=state": _ONLY_FOR_PIXELS,
        "agent.base=sac": ("agent.noise.",),
        "agent.base=ddpg": ("agent.temperature.",),
        "agent.family=rad_ppo": ("replay.capacity",),
        "replay.demos=None": ("replay.demo_share",),
    }
    causes = {f"{key}={value}" for key, value in settings.items()} & unused_with.keys()
    unused = {key: c for c in causes for key in settings if key.startswith(unused_with[c])}
    if settings["agent._target_"] == f"{BUILT_IN}MRQ":  # Its states have latent codes too.
        unused.pop("agent.feature_dim", None)
    if not str(settings["agent._target_"]).startswith(BUILT_IN):  # It may use any of them.
        unused = {key: cause for key, cause in unused.items() if "." not in key}
    if is_external(env):  # There the camera also decides which entries make up the state.
        unused = {key: c for key, c in unused.items() if key != "camera"} | {"render": f"env={env}"}
    return unused
