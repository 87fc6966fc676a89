"""Run folders: this package's, and those of facebookresearch/drqv2 and its forks."""

import re
from pathlib import Path
from typing import Any

from drqv2_torchrl.analysis import names
from drqv2_torchrl.analysis.curves import runs_in
from drqv2_torchrl.analysis.importers.shared import load_json, load_yaml, names_upwards, set_task
from drqv2_torchrl.analysis.names import Metric
from drqv2_torchrl.analysis.runs import UNREAD, Run
from drqv2_torchrl.analysis.tables import NotCurvesError, Table
from drqv2_torchrl.config.method import as_typed
from drqv2_torchrl.config.schema import flatten
from drqv2_torchrl.config.tasks import canonical_task
from drqv2_torchrl.runs.layout import RunPaths
from drqv2_torchrl.runs.upgrades import upgraded_settings

_TASK_KEYS = ("task_name", "task", "env_name", "env_id", "env", "name")
# Keys of other projects' configs that name a run or say how to carry it out.
_NOT_LEARNING = re.compile(
    r"(hydra|wandb|logger|logging)\..*|(.*\.)?("
    r"seed|device|gpu(_?id)?|cuda|(task|domain|env)(_name|_id|@_global_)?|(num_)?train_(frames|steps)"
    r"|use_(tb|tensorboard|wandb)|(wandb|save)_.*|.*_(dir|workers)|num_eval_episodes"
    r"|(eval|log)_(every|freq|interval|episodes).*)"
)


def read_run_config(folder: Path) -> dict[str, Any] | None:
    """The config of one of this package's runs, or None for any other folder."""
    config = load_yaml(RunPaths(folder).config)
    is_ours = (
        isinstance(config, dict)
        and isinstance(config.get("env"), str)
        and isinstance(config.get("agent"), dict)
        and "name" in config["agent"]
        and config.keys() >= {"seed", "preset", "obs"}
    )
    return upgraded_settings(config) if is_ours else None


def read_log(path: Path, metric: Metric) -> Run | None:
    """The one run in an eval.csv or a train.csv, or None while that has no complete row."""
    if not path.is_file() or len(path.read_bytes().splitlines()) < 2:
        return None
    table = Table(path, metric.find, metric.name, growing=True)
    score = table.header.index(metric.find(table.header))
    return next((run for _, run in runs_in(table, score, [()] * len(table), "average")), None)


def read_own_folder(folder: Path, config: dict[str, Any], metric: Metric) -> Run | None:
    if (run := _read_logs(folder, metric)) is None:
        return None
    run.task, run.seed, run.config = canonical_task(config["env"]), str(config["seed"]), config
    if isinstance(arguments := config.get("env_kwargs"), dict) and arguments:
        run.task += f" {as_typed(arguments)}"
    run.observes = names.observation_in(str(config["obs"]))
    budget = flatten(config).get("train.frames")
    run.is_finished = run.curve.nearly_reaches(budget) if isinstance(budget, int) else None
    try:
        run.run_id = load_json(RunPaths(folder).record)["run_id"]
    except FileNotFoundError, NotCurvesError, LookupError, TypeError:
        run.run_id = None  # Its curve still tells a copy.
    return run


def read_foreign_config(folder: Path) -> dict[str, Any] | None:
    """The flat config beside an eval.csv, as facebookresearch/drqv2 and its forks leave it."""
    if RunPaths(folder).table("eval").is_file():
        for path in (folder / ".hydra/config.yaml", RunPaths(folder).config):
            config = load_yaml(path)
            if isinstance(config, dict) and _setting(flat := flatten(config), "seed") is not None:
                return flat
    return None


def read_foreign_folder(folder: Path, config: dict[str, Any], metric: Metric) -> Run | None:
    if (run := _read_logs(folder, metric)) is None:
        return None
    of_task = {k: v for k, v in config.items() if k in _TASK_KEYS or k.startswith(("env", "task"))}
    task = _setting(of_task, *_TASK_KEYS) or names.task_in(names_upwards(folder))
    domain = _setting(config, "domain_name", "domain")
    if domain and not canonical_task(task or "").startswith(canonical_task(domain)):
        task = f"{domain}_{task}"
    set_task(run, task, str(_setting(config, "obs_type", "obs", "modality")))
    run.seed = str(_setting(config, "seed"))
    budget, period = config.get("num_train_frames"), config.get("eval_every_frames", 0)
    if isinstance(budget, int) and isinstance(period, int):  # The last frame is not evaluated.
        run.is_finished = run.curve.nearly_reaches(budget - period)
    agent = {key: value for key, value in config.items() if key.startswith(("agent", "algo"))}
    name = _setting(agent, "agent", "algo", "algorithm", "name", "_target_")
    run.method = name.rpartition(".")[2] if name else names.experiment_of(folder.resolve().parent)
    run.foreign_config = {
        key: value
        for key, value in config.items()
        if not _NOT_LEARNING.fullmatch(key) and value != folder.name
        if not (isinstance(value, str) and names.seed_in([value]) == run.seed)
    }
    overrides = load_yaml(folder / ".hydra/overrides.yaml")
    typed = (str(each).lstrip("+") for each in (overrides if isinstance(overrides, list) else ()))
    changes = [text for text in typed if text.partition("=")[0] in run.foreign_config]
    if changes and isinstance(run.method, str):
        run.method = " ".join([run.method, *sorted(changes)])
    return run


def _read_logs(folder: Path, metric: Metric) -> Run | None:
    """A metric such as a loss comes from the training log. A return or a success never does."""
    paths, run = RunPaths(folder), None
    may_be_trainings = metric.best is None and paths.table("train").is_file()
    try:
        run = read_log(paths.table("eval"), metric)
    except NotCurvesError as error:
        if metric.is_return:  # Every run logs that, so this log is damaged.
            run = Run("", "", UNREAD, folder, fault=str(error))
        elif not may_be_trainings:
            raise
    if run is None and may_be_trainings:
        run = read_log(paths.table("train"), metric)
    if run is not None:
        run.source = folder
    return run


def _setting(config: dict[str, Any], *leaves: str) -> str | None:
    """The value of the first of these keys, at the top or else within a section."""
    plain = {k: v for k, v in config.items() if isinstance(v, str | int) and "${" not in str(v)}
    keys = [*leaves, *(key for leaf in leaves for key in plain if key.endswith(f".{leaf}"))]
    return next((str(plain[key]) for key in keys if key in plain), None)
