"""From Hydra overrides to a checked `Config`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from drqv2_torchrl.config.schema import Command, Config
from drqv2_torchrl.config.tasks import CONF_DIR, task_settings
from drqv2_torchrl.config.user_code import import_from
from drqv2_torchrl.config.validation import validate
from drqv2_torchrl.errors import UserError

_SWEPT_PATH_KEYS = ("init_from", "replay.demos")
_PATH_KEYS = ("run_dir", "resume", "record", "policy", "background.folder", *_SWEPT_PATH_KEYS)


def _task(name: str, default: Any = None, *, _root_: DictConfig) -> Any:
    return task_settings(str(_root_.env), _root_.agent.get("family")).get(name, default)


def _by_obs(for_pixels: Any, for_state: Any, *, _root_: DictConfig) -> Any:
    return for_state if _root_.obs == "state" else for_pixels


def _frames(steps: Any, *, _root_: DictConfig) -> Any:
    # A value of the wrong type passes through, for validation to report under its own key.
    numbers = all(isinstance(value, int | float) for value in (steps, _root_.action_repeat))
    return max(steps * _root_.action_repeat, 0) if numbers else 0


def _per_frame(value: float, *, _root_: DictConfig) -> float:
    repeat = _root_.action_repeat
    return value / repeat if isinstance(repeat, int) and repeat > 0 else value


def register_resolvers() -> None:
    """Define the `${...}` functions that conf/ uses."""
    OmegaConf.register_new_resolver("task", _task, replace=True)
    OmegaConf.register_new_resolver("by_obs", _by_obs, replace=True)
    OmegaConf.register_new_resolver("frames", _frames, replace=True)
    OmegaConf.register_new_resolver("per_frame", _per_frame, replace=True)


def split_command(composed: DictConfig) -> tuple[Command, dict[str, Any]]:
    """Separate what to do from the run's own, still unchecked, settings."""
    register_resolvers()
    settings: Any = OmegaConf.to_container(composed, resolve=True)
    command = {key: settings.pop(key, None) for key in Command.model_fields}
    return validate(Command, command), settings


def load_config(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> Config:
    """The settings that `run.py` would use with these arguments and this `--config-dir`."""
    return validate(Config, unchecked_settings(overrides, config_dir))


def unchecked_settings(
    overrides: Sequence[str], config_dir: str | Path | None = None
) -> dict[str, Any]:
    overrides = list(map(with_open_keys, overrides))
    composed = config_loader(config_dir).load_configuration("config", overrides, RunMode.RUN)
    own = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    return split_command(own)[1]


def config_loader(config_dir: str | Path | None = None) -> ConfigLoaderImpl:
    """Hydra's public compose() needs the global state that a running Hydra job already holds."""
    search_path = create_config_search_path(str(CONF_DIR))
    if config_dir:
        import_beside(config_dir)
        url = f"file://{Path(config_dir).absolute()}"
        search_path.prepend("command-line", url, anchor=SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(search_path)


def import_beside(config_dir: str | Path) -> None:
    """A method's Python file may lie beside its folder of YAML files, or in it."""
    if not Path(config_dir).is_dir():
        raise UserError(f"--config-dir {config_dir} is not a folder")
    import_from(Path(config_dir).resolve().parent, config_dir)


def path_override(key: str, path: str | Path) -> str:
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", str(path))
    return f"{key}={QuotedString(escaped, Quote.single).with_quotes()}"


def for_hydra(argument: str, is_sweep: bool = False) -> str:
    """It then reads no list, number or interpolation into a path, and takes any `env_kwargs`."""
    key, _, value = argument.partition("=")
    if key not in _PATH_KEYS or value in ("", "null") or value[0] == value[-1] in "'\"":
        return with_open_keys(argument)
    if is_sweep and key in _SWEPT_PATH_KEYS and "," in value:
        choices = (for_hydra(f"{key}={each}").partition("=")[2] for each in value.split(","))
        return f"{key}={','.join(choices)}"
    override = path_override(key, value)
    # Each seed may start from a run of its own.
    return override.replace(r"\${seed}", "${seed}") if key in _SWEPT_PATH_KEYS else override


def with_open_keys(override: str) -> str:
    """No list could hold all of an environment's arguments, so they need no `+`."""
    return f"++{override}" if override.startswith("env_kwargs") else override
