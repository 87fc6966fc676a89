"""From a multirun's arguments to its jobs, each with checked settings and a folder of its own."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper, BasicSweeperConf
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from drqv2_torchrl.config.compose import path_override, split_command, with_open_keys
from drqv2_torchrl.config.method import default_name
from drqv2_torchrl.config.schema import Config, flatten
from drqv2_torchrl.config.tasks import MANIPULATION_TASKS, TIERS, is_external
from drqv2_torchrl.config.user_code import BUILT_IN
from drqv2_torchrl.config.validation import validate
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.runs.layout import check_room
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.system.machine import parse_device

_LAUNCHER_DEFAULTS = "hydra/launcher_defaults"

# Only opening an environment tells these sizes, and they hardly matter for the disk.
_GUESSED_ACTIONS, _GUESSED_STATE = 8, 64


@dataclass(frozen=True)
class Plan:
    composed: DictConfig  # what the jobs share, with Hydra's own settings
    folder: Path
    jobs: list[Job]


def plan_sweep(loader: ConfigLoader, arguments: Sequence[str]) -> Plan:
    setup_globals()
    OmegaConf.register_new_resolver("tier", lambda name: ",".join(TIERS[name]), replace=True)
    parser = OverridesParser.create(loader)
    given = parser.parse_overrides(list(arguments))
    composed = _compose_shared(loader, given)
    folder = Path(composed.hydra.sweep.dir)

    typed = [one for one in given if not one.is_hydra_override()]
    grid = _grid(parser, dict(composed.hydra.sweeper.params or {}), typed)
    if not grid:
        raise UserError("the sweep has no runs: one of its ranges or lists is empty")
    configs = [_job_config(loader, composed, overrides) for overrides in grid]
    jobs = {  # two spellings of one run become one job
        name: _job(name, folder.absolute() / name, config, overrides)
        for name, config, overrides in zip(_folder_names(configs), configs, grid, strict=True)
    }
    return Plan(composed, folder, list(jobs.values()))


def _grid(parser: OverridesParser, named: dict[str, Any], typed: list[Override]) -> list[list[str]]:
    """Each run's overrides. A typed `agent=` chooses among the `methods` that name theirs."""
    methods = named.get("methods", [""])
    if isinstance(methods, str) or not all(isinstance(method, str) for method in methods):
        raise UserError("a sweep's methods must be a list of lines such as `- agent=drq aug=none`")

    def expand(lines: Iterable[str], later: Sequence[Override] = ()) -> list[list[str]]:
        # Of two overrides of one key the later counts, so the command line beats a named sweep.
        axes = [*parser.parse_overrides(list(map(with_open_keys, lines))), *later]
        return BasicSweeper.split_arguments(axes, max_batch_size=None)[0]

    def agents(runs: list[list[str]]) -> set[str]:
        return {override for run in runs for override in run if override.startswith("agent=")}

    shared = [f"{key}={values}" for key, values in named.items() if key != "methods"]
    grid = []
    for method in map(shlex.split, methods):
        if any(word.startswith("run_dir=") for word in method):
            raise UserError("a sweep's methods share one run_dir; give it on the command line")
        own, runs = agents(expand(method)), expand([*shared, *method], typed)
        grid += [run for run in runs if not own or agents([run]) <= own]
    if "methods" in named and (lacking := agents(expand([], typed)) - agents(grid)):
        raise UserError(f"none of the sweep's methods has {min(lacking)}")
    return grid


def _job(name: str, folder: Path, config: Config, overrides: list[str]) -> Job:
    return Job.of(name, folder, RunFolder(folder).continuing(config), overrides)


def _compose_shared(loader: ConfigLoader, given: list[Override]) -> DictConfig:
    """The launcher, the named sweep and the folder. Other keys may exist in some jobs only."""
    shared = []
    for override in given:
        key = override.key_or_group
        if override.is_sweep_override():
            if override.is_hydra_override() or key == "sweep":
                raise UserError(f"{override.input_line}: a sweep takes one value of {key}")
        elif override.is_hydra_override() or key == "run_dir" or loader.get_group_options(key):
            shared.append(str(override.input_line))
    composed = loader.load_configuration("config", shared, RunMode.MULTIRUN)
    if composed.hydra.sweeper._target_ != BasicSweeperConf._target_:
        raise UserError("hydra/sweeper: only the basic sweeper's grids are supported")
    folder = Path(str(composed.run_dir or composed.hydra.sweep.dir)).expanduser()
    shared.append(path_override("hydra.sweep.dir", folder))
    # A defaults list cannot refer to the choice of launcher.
    launcher = composed.hydra.runtime.choices["hydra/launcher"]
    if launcher in loader.get_group_options(_LAUNCHER_DEFAULTS):
        shared.append(f"+{_LAUNCHER_DEFAULTS}={launcher}")
    return loader.load_configuration("config", shared, RunMode.MULTIRUN)


def _job_config(loader: ConfigLoader, shared: DictConfig, overrides: list[str]) -> Config:
    composed = loader.load_sweep_config(shared, overrides)
    with open_dict(composed):
        del composed["hydra"]
    command, settings = split_command(composed)
    if command.mode != "train":
        raise UserError(f"a sweep only trains; use mode={command.mode} on one run_dir, without -m")
    if command.resume:
        raise UserError("a sweep takes no resume=; launch it again and it resumes its runs")
    return validate(Config, settings)


def _folder_names(configs: list[Config]) -> list[str]:
    """The default names, below a folder per value of each swept key that those leave out."""
    names = [default_name(config) for config in configs]
    settings = [flatten(config.model_dump()) for config in configs]
    values = defaultdict(set)
    for name, flat in zip(names, settings, strict=True):
        for key, value in flat.items():
            values[name, key].add(repr(value))
    left_out = sorted({key for (_, key), seen in values.items() if len(seen) > 1})
    return [
        "/".join([*(f"{key}={quote(str(flat.get(key)), safe=':')}" for key in left_out), name])
        for name, flat in zip(names, settings, strict=True)
    ]


def check_runnable(jobs: Sequence[Job], folder: Path, on_this_machine: bool) -> None:
    """Users' own environments are left to their runs: they may exist on the cluster only."""
    _check_sources(jobs)
    configs = [job.config for job in jobs]
    with _without_opengl():
        from drqv2_torchrl.system.device import choose_compute

        for device in {config.device for config in configs}:
            if on_this_machine:
                choose_compute(device, "float32")
            else:
                parse_device(device)
        scenes = {repr((each.env, each.obs, each.camera, each.render)): each for each in configs}
        for config in scenes.values():
            if not (_is_known_to_open(config) or is_external(config.env)):
                from drqv2_torchrl.envs.control_suite import ControlSuite

                ControlSuite(config).close()
        _check_room(jobs, folder)


def _is_known_to_open(config: Config) -> bool:
    is_drawable = not (config.casts_rays and config.env in MANIPULATION_TASKS)
    return is_drawable and not config.cameras and any(config.env in tier for tier in TIERS.values())


def _check_sources(jobs: Sequence[Job]) -> None:
    """A run reads these only until it first saves, and may start from another of the sweep."""
    to_come = {job.folder.resolve() for job in jobs}
    for job in jobs:
        sources = {"init_from": job.config.init_from, "replay.demos": job.config.replay.demos}
        for key, path in sources.items():
            if path is None or path.exists() or RunFolder(job.folder).record.exists():
                continue
            if to_come.isdisjoint([path.resolve(), *path.resolve().parents]):
                raise UserError(f"{key}={path} does not exist")


def _check_room(jobs: Sequence[Job], folder: Path) -> None:
    from drqv2_torchrl.agents import make_agent
    from drqv2_torchrl.augmentations import make_pipeline
    from drqv2_torchrl.envs import EnvShape

    needed, agents = 0, {}
    for job in jobs:
        config = job.config
        size, cameras = config.image_size, len(config.cameras) or 1
        kind = repr((config.agent, config.aug, config.obs, size, config.frame_stack, cameras))
        if kind not in agents:
            side = make_pipeline(config.aug, config.obs, size).render_size(size)
            stack = [3 * cameras * config.frame_stack, side, side]
            seen = stack if config.sees_pixels else [_GUESSED_STATE]
            beside = _GUESSED_STATE if config.obs == "both" else None
            bound = [1.0] * _GUESSED_ACTIONS
            try:
                agents[kind] = make_agent(config, EnvShape(seen, bound, bound, None, beside))
            except Exception:
                if config.agent.class_path.startswith(BUILT_IN):
                    raise
                continue  # It may be written for its task's real sizes, which its run will check.
        needed += agents[kind].bytes_to_come(config, RunFolder(job.folder).saved_frame())
    cure = "launch fewer runs at a time and delete checkpoints/replay in those that have finished"
    check_room(folder, needed, f"the sweep of {len(jobs)} runs", cure)


@contextmanager
def _without_opengl() -> Iterator[None]:
    """Each run chooses its own renderer, so it must inherit no variable that is set here."""
    before = dict(os.environ)
    os.environ["MUJOCO_GL"] = "off"
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
