"""The Hydra entry point. Heavy imports wait until the command line has been read."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig

from drqv2_torchrl import __version__
from drqv2_torchrl.config.compose import (
    for_hydra,
    import_beside,
    register_resolvers,
    split_command,
)
from drqv2_torchrl.config.method import default_name, with_overrides
from drqv2_torchrl.config.schema import Command, Config, flatten
from drqv2_torchrl.config.tasks import CONF_DIR
from drqv2_torchrl.config.validation import short_errors, validate
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.system.processes import exit_status_of_signals
from drqv2_torchrl.system.terminal import say


def main() -> None:
    register_resolvers()
    is_sweep = not {"-m", "--multirun"}.isdisjoint(sys.argv)
    sys.argv[1:] = [for_hydra(argument, is_sweep) for argument in sys.argv[1:]]
    if "--version" in sys.argv:  # Hydra would answer with its own
        print(f"drqv2-torchrl {__version__}")
        return
    # Hydra 1.3 gives one flag a lazy object as its help, which argparse's check refuses.
    ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    flags = get_args_parser().parse_args()
    with exit_status_of_signals(), short_errors():
        _check_arguments(flags)
        if flags.config_dir:
            import_beside(flags.config_dir)
        if flags.multirun and not (flags.help or flags.hydra_help):
            _run_sweep(flags)
        else:
            hydra.main(str(CONF_DIR), "config", version_base="1.3")(_run_job)()


def _check_arguments(flags: Namespace) -> None:
    for argument in flags.overrides:
        key, equals, value = argument.lstrip("+").partition("=")
        if not equals and not key.startswith("~"):
            raise UserError(f"cannot read {argument}: settings are key=value, as in seed=3")
        if key in ("agent.name", "agent.family"):  # They would relabel the agent, not replace it.
            raise UserError(f"{argument}: choose the agent with agent={value}")
        if key == "resume" and flags.cfg:
            raise UserError("--cfg does not go with resume=; see the run's config.yaml")


def _run_sweep(flags: Namespace) -> None:
    from drqv2_torchrl.sweeps.launch import list_sweep, run_sweep

    for name, value in vars(flags).items():
        if value and name not in ("multirun", "overrides", "config_dir", "cfg"):
            raise UserError(f"--{name.replace('_', '-')} does not go with -m")
    if flags.cfg:
        list_sweep(flags.overrides, flags.config_dir)
    elif not run_sweep(flags.overrides, flags.config_dir):
        sys.exit(1)


@short_errors()  # here too, or Hydra would print all the overrides before the message
def _run_job(composed: DictConfig) -> None:
    hydra_config = HydraConfig.get()
    if hydra_config.mode == RunMode.MULTIRUN or hydra_config.runtime.choices.get("sweep"):
        raise UserError("a sweep needs -m, as in `-m sweep=easy`")
    command, settings = split_command(composed)
    if command.mode == "train" and command.resume is None:
        config = validate(Config, settings)
        _note_dropped_keys(config, settings)
        run_dir = command.run_dir or Path("runs", default_name(config))
    else:
        from drqv2_torchrl.runs.folder import RunFolder

        run_dir = _existing_run_dir(command)
        stored, keys = RunFolder(run_dir).read_config(), _keys_given(settings)
        if command.mode == "eval":  # Here they only choose the episodes and how they are drawn.
            free = ("seed", "render", *(() if stored.sees_pixels else ("camera", "image_size")))
            chosen = {key: settings[key] for key in free if key in keys}
            stored = validate(Config, stored.model_dump() | chosen | {"device": "auto"})
        config = with_overrides(stored, settings, keys)
    _dispatch(command, config, run_dir)


def _note_dropped_keys(config: Config, settings: dict) -> None:
    """Those of DrQ-v2's other base, which are no part of the run."""
    typed = {override.partition("=")[0] for override in HydraConfig.get().overrides.task}
    for key in sorted(typed & flatten(settings).keys() - flatten(config.model_dump()).keys()):
        if key.startswith("agent."):
            say(
                f"note: {key} has no effect on learning with agent.base={settings['agent']['base']}"
            )


def _dispatch(command: Command, config: Config, run_dir: Path) -> None:
    if command.mode == "train":
        from drqv2_torchrl.train import train

        train(config, run_dir, budget_may_shrink=command.resume is not None)
    elif command.mode == "eval":
        from drqv2_torchrl.evaluate import evaluate

        evaluate(config, run_dir, command.policy, command.perturbations, command.record)
    else:
        from drqv2_torchrl.export import export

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
    if deleted := [override.input_line for override in overrides if override.is_delete()]:
        raise UserError(f"{deleted[0]}: a stored run's settings cannot be deleted")
    keys = flatten({override.key_or_group: override.value() for override in overrides})
    return [key for key in keys if key.partition(".")[0] in settings]
