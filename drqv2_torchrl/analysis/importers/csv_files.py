"""Tables of curves: by rows, in long form, or as TensorBoard and W&B export them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from drqv2_torchrl.analysis import names
from drqv2_torchrl.analysis.curves import runs_in
from drqv2_torchrl.analysis.importers.shared import names_upwards, set_task
from drqv2_torchrl.analysis.names import Metric, plain_name
from drqv2_torchrl.analysis.notes import listing
from drqv2_torchrl.analysis.runs import Run
from drqv2_torchrl.analysis.tables import COLUMN_NAMES, NotCurvesError, Row, Table, tidy
from drqv2_torchrl.config.tasks import canonical_task

_WANDB_HEADING = re.compile(r"(?P<run>.+) - (?P<metric>.+?)(?P<bound>__MIN|__MAX)?", re.I)
_TENSORBOARD_FILE = re.compile(r"(?:run[-_])?(?P<run>.*?)-tag-(?P<tag>.*?)(?: ?\(\d+\))?")
_MADE_UP_NAME = re.compile(r"([a-z]{4,}|icy)-([a-z]{3,})-(\d+)")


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
    nearest = names_upwards(location.with_suffix(""))
    task: str | None = location.stem
    if "seed" not in columns:
        task = names.task_in(nearest)
        is_one_run = "eval" in location.stem.lower() or names.seed_in(nearest)
        is_beside_eval = location.stem.lower() == "train"
        if is_beside_eval or not (is_one_run and (task or "task" in columns)):
            raise NotCurvesError(f"{table.path} has no seed column")
    roles = [role for role in ("method", "task", "seed", "observation") if role in columns]
    if "observation" in roles and not all(
        map(names.observation_in, {*table.cells(columns[roles[-1]])})
    ):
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
        set_task(run, labels.get("task", task), labels.get("observation", ""))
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
    nearest = [name, *names_upwards(place)]
    set_task(run, names.task_in(nearest), name)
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
