"""From Hydra overrides to a checked `Config`."""

from collections.abc import Mapping, Sequence
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from drqv2_torchrl.config.schema import Command, Config
from drqv2_torchrl.config.tasks import CONF_DIR, task_settings
from drqv2_torchrl.config.validation import validate


def _task(name: str, default: Any = None, *, _root_: DictConfig) -> Any:
    return task_settings(str(_root_.env), _root_.agent.name).get(name, default)


def _by_obs(for_pixels: Any, for_state: Any, *, _root_: DictConfig) -> Any:
    return for_state if _root_.obs == "state" else for_pixels


def _frames(steps: Any, *, _root_: DictConfig) -> Any:
    # A value of the wrong type passes through, for validation to report under its own key.
    numbers = all(isinstance(value, int | float) for value in (steps, _root_.action_repeat))
    return max(steps * _root_.action_repeat, 0) if numbers else 0


def register_resolvers() -> None:
    """Define the `${...}` functions that conf/ uses."""
    OmegaConf.register_new_resolver("task", _task, replace=True)
    OmegaConf.register_new_resolver("by_obs", _by_obs, replace=True)
    OmegaConf.register_new_resolver("frames", _frames, replace=True)


def split_command(composed: DictConfig) -> tuple[Command, dict[str, Any]]:
    """Separate what to do from the run's own, still unchecked, settings."""
    register_resolvers()
    settings: Any = OmegaConf.to_container(composed, resolve=True)
    command = {key: settings.pop(key, None) for key in Command.model_fields}
    return validate(Command, command), settings


def load_config(overrides: Sequence[str] = ()) -> Config:
    """The settings that `run.py` would use with these arguments."""
    # Hydra's public compose() needs the global state that a running Hydra job already holds.
    loader = ConfigLoaderImpl(create_config_search_path(str(CONF_DIR)))
    composed = loader.load_configuration("config", list(overrides), RunMode.RUN)
    own = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    return validate(Config, split_command(own)[1])


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
