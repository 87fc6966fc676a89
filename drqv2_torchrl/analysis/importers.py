"""One function for each kind of result that people have. Each gives runs, and no statistics."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from drqv2_torchrl.analysis import names
from drqv2_torchrl.analysis.curves import merge_bursts, runs_in
from drqv2_torchrl.analysis.names import Metric, plain_name
from drqv2_torchrl.analysis.notes import listing
from drqv2_torchrl.analysis.runs import UNREAD, Curve, Run
from drqv2_torchrl.analysis.tables import COLUMN_NAMES, NotCurvesError, Row, Table, tidy
from drqv2_torchrl.config.method import as_typed
from drqv2_torchrl.config.schema import flatten
from drqv2_torchrl.config.tasks import canonical_task
from drqv2_torchrl.runs.layout import RunPaths
from drqv2_torchrl.runs.upgrades import upgraded_settings

_WANDB_HEADING = re.compile(r"(?P<run>.+) - (?P<metric>.+?)(?P<bound>__MIN|__MAX)?", re.I)
_TENSORBOARD_FILE = re.compile(r"(?:run[-_])?(?P<run>.*?)-tag-(?P<tag>.*?)(?: ?\(\d+\))?")
_TASK_KEYS = ("task_name", "task", "env_name", "env_id", "env", "name")
# Keys of other projects' configs that name a run or say how to carry it out.
_NOT_LEARNING = re.compile(
    r"(hydra|wandb|logger|logging)\..*|(.*\.)?("
    r"seed|device|gpu(_?id)?|cuda|(task|domain|env)(_name|_id|@_global_)?|(num_)?train_(frames|steps)"
    r"|use_(tb|tensorboard|wandb)|(wandb|save)_.*|.*_(dir|workers)|num_eval_episodes"
    r"|(eval|log)_(every|freq|interval|episodes).*)"
)
_MADE_UP_NAME = re.compile(r"([a-z]{4,}|icy)-([a-z]{3,})-(\d+)")


class OtherJSONError(NotCurvesError):
    """Most JSON files in a folder are something else, so a search does not report them."""


# Run folders.


def read_run_config(folder: Path) -> dict[str, Any] | None:
    """The config of one of this package's runs, or None for any other folder."""
    config = _read_yaml(RunPaths(folder).config)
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
    run.observes = names.observed(str(config["obs"]))
    budget = flatten(config).get("train.frames")
    run.is_finished = run.curve.nearly_reaches(budget) if isinstance(budget, int) else None
    try:
        run.run_id = _read_json(RunPaths(folder).record)["run_id"]
    except (FileNotFoundError, NotCurvesError, LookupError, TypeError):
        run.run_id = None  # Its curve still tells a copy.
    return run


def read_foreign_config(folder: Path) -> dict[str, Any] | None:
    """The flat config beside an eval.csv, as facebookresearch/drqv2 and its forks leave it."""
    if RunPaths(folder).table("eval").is_file():
        for path in (folder / ".hydra/config.yaml", RunPaths(folder).config):
            config = _read_yaml(path)
            if isinstance(config, dict) and _setting(flat := flatten(config), "seed") is not None:
                return flat
    return None


def read_foreign_folder(folder: Path, config: dict[str, Any], metric: Metric) -> Run | None:
    if (run := _read_logs(folder, metric)) is None:
        return None
    of_task = {k: v for k, v in config.items() if k in _TASK_KEYS or k.startswith(("env", "task"))}
    task = _setting(of_task, *_TASK_KEYS) or names.task_in(_nearest_names(folder))
    domain = _setting(config, "domain_name", "domain")
    if domain and not canonical_task(task or "").startswith(canonical_task(domain)):
        task = f"{domain}_{task}"
    _set_task(run, task, str(_setting(config, "obs_type", "obs", "modality")))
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
    overrides = _read_yaml(folder / ".hydra/overrides.yaml")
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


# Tables.


def read_csv(path: Path, metric: Metric) -> list[Run]:
    def has_scores(header: Row) -> object:
        has_values = any(plain_name(heading) in COLUMN_NAMES["value"] for heading in header)
        return metric.find(header) or has_values or any(map(_WANDB_HEADING.fullmatch, header))

    table = Table(path, has_scores, metric.name)
    if heading := metric.find(table.header):
        runs = _read_rows(table, table.header.index(heading), [True] * len(table))
        if len(metric.candidates(table.header)) > 1:
            runs = _remarked(
                runs, "Of several columns that fit, one is read", f"{heading} in {path}"
            )
    elif table.columns.keys() >= {"metric", "value"}:
        runs = _read_long_table(table, metric)
    elif table.columns.keys() >= {"clock", "value"} and "seed" not in table.columns:
        runs = _read_tensorboard_export(table, metric)
    elif "value" in table.columns and metric.is_return:
        raise NotCurvesError(f"{path} has no return column (--metric value reads its values)")
    else:
        runs = _read_wandb_export(table, metric)
    if not (found := list(runs)):
        raise NotCurvesError(f"{path} has no row with a {metric.name}")
    return found


def _read_rows(table: Table, score: int, is_wanted: list[bool]) -> Iterator[Run]:
    """Runs one below another, which their method, task and seed tell apart."""
    location, columns = table.path.resolve(), table.columns
    nearest = _nearest_names(location.with_suffix(""))
    task: str | None = location.stem
    if "seed" not in columns:
        task = names.task_in(nearest)
        is_one_run = "eval" in location.stem.lower() or names.seed_in(nearest)
        is_beside_eval = location.stem.lower() == "train"
        if is_beside_eval or not (is_one_run and (task or "task" in columns)):
            raise NotCurvesError(f"{table.path} has no seed column")
    roles = [role for role in ("method", "task", "seed", "observation") if role in columns]
    if "observation" in roles and not all(map(names.observed, {*table.cells(columns[roles[-1]])})):
        roles.pop()  # It is some other column of that name.
    for position in (score, columns["frame"], *map(columns.__getitem__, roles)):
        table.require_single(position)

    written = list(zip(is_wanted, *(table.cells(columns[role]) for role in roles), strict=True))
    keys = {row: _tidy_labels(table, roles, row[1:]) if row[0] else None for row in set(written)}
    if any(key and "" in key for key in keys.values()):
        for row, cells in enumerate(written):
            if (key := keys[cells]) and "" in key:
                table.refuse(row, columns[roles[key.index("")]], "is empty; every row needs one")
    found = list(runs_in(table, score, [keys[cells] for cells in written]))
    for key, run in found:
        labels = dict(zip(roles, key, strict=True))
        _set_task(run, labels.get("task", task), labels.get("observation", ""))
        run.seed, run.method = labels.get("seed", ""), labels.get("method", "")
    is_named_after_task = {run.task for _, run in found} == {names.read_task(location.stem)[0]}
    for _, run in found:
        if "seed" not in columns:
            where = location.parent if location.stem.lower() == "eval" else location.with_suffix("")
            run.seed = names.seed_in(nearest) or ""
            run.method = run.method or names.experiment_of(where)
        elif not run.method:
            run.method = location.parent if is_named_after_task else location.with_suffix("")
        yield run


def _tidy_labels(table: Table, roles: Sequence[str], cells: tuple[str, ...]) -> tuple[str, ...]:
    labels = dict(zip(roles, map(tidy, cells), strict=True))
    if "method" in labels and plain_name(table.header[table.columns["method"]]) == "expname":
        parts = names.experiment_of(Path(labels["method"])).parts
        labels["method"] = "/".join(parts) or table.path.stem
    if "seed" in labels:
        labels["seed"] = re.sub(r"^(\d+)[.,]0+$", r"\1", labels["seed"])
    if "task" in labels and names.read_task(labels["task"])[1] is None:
        labels["task"] = canonical_task(labels["task"])
    return tuple(labels.values())


def _read_long_table(table: Table, metric: Metric) -> Iterator[Run]:
    """Several metrics in one `value` column, which a `metric` column tells apart."""
    cells = table.cells(table.columns["metric"])
    spellings = {cell: plain_name(cell) for cell in dict.fromkeys(cells)}
    chosen = plain_name(_choose(metric, list(spellings), table.path))
    return _read_rows(table, table.columns["value"], [spellings[cell] == chosen for cell in cells])


def _read_tensorboard_export(table: Table, metric: Metric) -> Iterator[Run]:
    """One tag of one run. The file's name has both, unless it was renamed."""
    location = table.path.resolve()
    if match := _TENSORBOARD_FILE.fullmatch(location.stem):
        _choose(metric, [match["tag"]], table.path)
    elif metric.is_belied_by(location.stem):
        raise NotCurvesError(f"{table.path} has no {metric.name}, to judge by its name")
    table.numbers(table.columns["clock"])  # A row of totals has no time, and is then at fault.
    for _, run in runs_in(table, table.columns["value"], [()] * len(table), "last"):
        if not match:
            run.remarks.append((f"Values without a tag are read as {metric.name}", str(table.path)))
        yield _named(run, location.parent, match["run"] if match else location.stem)


def _read_wandb_export(table: Table, metric: Metric) -> Iterator[Run]:
    """A column for each run and metric, headed `RUN - METRIC`."""
    parsed = enumerate(map(_WANDB_HEADING.fullmatch, table.header))
    columns = {at: match for at, match in parsed if match and not match["bound"]}
    chosen = _choose(metric, [match["metric"] for match in columns.values()], table.path)
    columns = {at: match for at, match in columns.items() if match["metric"] == chosen}
    labels = [match["run"] for match in columns.values()]
    # The service makes up names such as gentle-river-12, which say nothing about the method.
    made_up = [_MADE_UP_NAME.fullmatch(label) for label in labels]
    are_made_up = all(made_up) and all(
        2 * len({match[part] for match in made_up if match}) > len(labels) for part in (1, 2, 3)
    )
    faults = dict(table.faults)
    for position, match in columns.items():
        table.faults = dict(faults)
        is_group = ": " in match["run"] and f"{match[0]}__MIN" in table.header
        if is_group and table.cells(position) != table.cells(position + 1):
            table.refuse_all("holds means of groups; export the chart with its runs ungrouped")
        for _, run in runs_in(table, position, [()] * len(table), "average"):
            run.layout, location = (run.layout[0], plain_name(chosen)), table.path.resolve()
            _named(run, location.with_suffix(""), "" if are_made_up else match["run"])
            if are_made_up:
                run.seed = match["run"]
                run.remarks.append(("Runs with made-up names are one method", str(table.path)))
            elif name := names.experiment_of(Path(match["run"].replace("/", "_"))).name:
                run.method = names.experiment_of(location.parent) / name
            yield run


def _named(run: Run, place: Path, name: str) -> Run:
    """Take the task, the seed and the method from a run's name and from where it lies."""
    nearest = [name, *_nearest_names(place)]
    _set_task(run, names.task_in(nearest), name)
    run.seed = names.seed_in([name] if names.counted_name(name) else nearest) or ""
    run.method = names.experiment_of(place / name.replace("/", "_"))
    return run


def _remarked(runs: Iterator[Run], kind: str, case: str) -> Iterator[Run]:
    for run in runs:
        run.remarks.append((kind, case))
        yield run


def _choose(metric: Metric, offered: list[str], path: Path) -> str:
    if (chosen := metric.find(offered)) is None:
        others = listing(dict.fromkeys(offered)) or "none"
        raise NotCurvesError(f"{path} has no {metric.name} (--metric takes: {others})")
    return chosen


# Lists of points.


def read_json(path: Path, metric: Metric) -> list[Run]:
    """A list of {task, method, seed, xs, ys}, as DreamerV3's scores are published."""
    records = _read_json(path)
    if not (isinstance(records, list) and any(isinstance(r, dict) and "xs" in r for r in records)):
        raise OtherJSONError(f"{path} is not a list of {{task, method, seed, xs, ys}}")
    if not metric.is_return:
        raise NotCurvesError(f"{path} has no {metric.name}")
    return [_read_record(record, path, number) for number, record in enumerate(records, start=1)]


def _read_record(record: Any, path: Path, number: int) -> Run:
    record = record if isinstance(record, dict) else {}
    task, seed, method = (tidy(str(record.get(key, ""))) for key in ("task", "seed", "method"))
    run = Run("", seed, UNREAD, path, method or path.resolve(), layout=("xs", "ys"))
    _set_task(run, task)
    try:
        frames, scores = np.array([record["xs"], record["ys"]], dtype=float)
        known = np.isfinite(frames) & np.isfinite(scores)
        if task and seed and method and frames.ndim == 1 and known.any():
            run.curve = merge_bursts(Curve.from_rows(frames[known], scores[known]))
            return run
    except (KeyError, TypeError, ValueError):
        pass
    run.fault = (
        f"{path}, entry {number}: needs task, method, seed, "
        "and xs and ys as equally long, non-empty lists of numbers"
    )
    return run


# What they share.


def _set_task(run: Run, spelling: str | None, about_observations: str = "") -> None:
    run.task, observes = names.read_task(spelling) if spelling else (names.UNNAMED_TASK, None)
    run.observes = observes or names.observed(about_observations)


def _nearest_names(path: Path) -> list[str]:
    """Those of a run's file and folders that may hold its task and seed, innermost first."""
    return list(path.resolve().parts[:-5:-1])


def _read_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), yaml.CSafeLoader) if path.is_file() else None
    except yaml.YAMLError as error:
        raise NotCurvesError(f"{path} is not valid YAML ({tidy(str(error))})") from None


def _read_json(path: Path) -> Any:
    content = path.read_bytes()
    try:
        return json.loads(gzip.decompress(content) if path.suffix.lower() == ".gz" else content)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise NotCurvesError(f"{path} is not valid JSON ({error})") from None
