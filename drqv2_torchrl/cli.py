"""The Hydra entry point. Heavy imports wait until the settings have been checked."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from drqv2_torchrl.config.compose import register_resolvers, split_command
from drqv2_torchrl.config.method import default_name, with_overrides
from drqv2_torchrl.config.schema import Command, Config, validate
from drqv2_torchrl.config.tasks import CONF_DIR
from drqv2_torchrl.errors import UserError

_PATH_KEYS = ("run_dir", "resume")


def main() -> None:
    register_resolvers()
    sys.argv[1:] = map(_with_path_as_text, sys.argv[1:])
    with _short_errors():
        hydra.main(str(CONF_DIR), "config", version_base="1.3")(_run_job)()


def _run_job(composed: DictConfig) -> None:
    command, settings = split_command(composed)
    if command.mode == "train" and command.resume is None:
        config = validate(Config, settings)
        run_dir = command.run_dir or Path("runs", default_name(config))
    else:
        from drqv2_torchrl.runs.folder import RunFolder

        run_dir = _existing_run_dir(command)
        config = with_overrides(RunFolder(run_dir).read_config(), settings, _keys_given(settings))
    _dispatch(command, config, run_dir)


def _dispatch(command: Command, config: Config, run_dir: Path) -> None:
    if command.mode == "train":
        from drqv2_torchrl.commands.train import train

        train(config, run_dir)
    elif command.mode == "eval":
        from drqv2_torchrl.commands.evaluate import evaluate

        evaluate(config, run_dir, command.policy, command.perturb)
    else:
        from drqv2_torchrl.commands.export import export

        export(run_dir, command.policy)


def _existing_run_dir(command: Command) -> Path:
    folders = {path.resolve(): path for path in (command.resume, command.run_dir) if path}
    if not folders:
        raise UserError(f"mode={command.mode} needs run_dir=RUN_DIR")
    if len(folders) > 1:
        raise UserError("resume and run_dir name different folders; a run continues in its own")
    return folders.popitem()[1]


def _keys_given(settings: dict) -> list[str]:
    """The run's settings that the command line names."""
    overrides = OverridesParser.create().parse_overrides(list(HydraConfig.get().overrides.task))
    keys = [override.key_or_group for override in overrides]
    return [key for key in keys if key.partition(".")[0] in settings]


def _with_path_as_text(argument: str) -> str:
    """Quote a path, so that Hydra reads no list, number or interpolation into it."""
    key, _, value = argument.partition("=")
    if key not in _PATH_KEYS or value in ("", "null") or value[0] == value[-1] in "'\"":
        return argument
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return f"{key}={QuotedString(escaped, Quote.single).with_quotes()}"


@contextmanager
def _short_errors() -> Iterator[None]:
    """Report what users can put right in a line or two. A fault of ours keeps its traceback."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise instead of print
    try:
        yield
    except KeyboardInterrupt:
        sys.exit("interrupted")
    except (UserError, OSError, HydraException, OmegaConfBaseException) as error:
        sys.exit(f"error: {_cause(error)}")


def _cause(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        return f"{group}={name} is unknown; choose from {', '.join(error.options)}"
    if unknown := re.match(r"Could not override '(.+?)'", first_line):
        return f"unknown key {unknown[1]}; `--cfg job` lists the keys"
    override = getattr(error, "override", None)
    return f"cannot read {override}: {first_line}" if override else first_line
