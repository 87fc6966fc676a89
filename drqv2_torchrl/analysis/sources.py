"""Find every run below the paths a user names: run folders, CSVs of curves and JSON scores."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from drqv2_torchrl.analysis.runs import Curve, Floats, Run, counted, listing
from drqv2_torchrl.analysis.tables import (
    STEP_NAMES,
    NotCurvesError,
    Table,
    plain_name,
    read_table,
)
from drqv2_torchrl.config.tasks import canonical_task
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.layout import RunPaths
from drqv2_torchrl.runs.upgrades import upgraded_settings

CSV_SUFFIXES = (".csv", ".tsv")
JSON_SUFFIXES = (".json", ".json.gz")


def find_runs(paths: Sequence[Path], notes: list[str]) -> list[Run]:
    """The runs in the order of `paths`. What is passed over is added to `notes`."""
    search = _Search(notes)
    runs = [run for path in paths for run in search.named(path)]
    skipped = search.skipped
    if search.unevaluated:
        count = counted(len(search.unevaluated), "run")
        skipped.append(f"no evaluation yet in {count}: {listing(search.unevaluated, 3)}")
    if not runs:
        reasons = f" ({listing(skipped, 3)})" if skipped else ""
        raise UserError(f"no learning curves found in {listing(paths, 3)}{reasons}")
    notes.extend(f"Skipped: {reason}." for reason in skipped)
    return runs


class _Search:
    def __init__(self, notes: list[str]) -> None:
        self.notes = notes
        self.skipped: list[str] = []
        self.unevaluated: list[Path] = []
        self.visited: set[Path] = set()

    def named(self, path: Path) -> Iterator[Run]:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        if path.is_dir():
            yield from self._folder(path)
        elif path == RunPaths(path.parent).table("eval") and read_run_config(path.parent):
            yield from self._folder(path.parent)
        elif path.name.lower().endswith(CSV_SUFFIXES + JSON_SUFFIXES):
            yield from self._file(path)
        else:  # a shell pattern such as runs/* also matches logs
            self.skipped.append(f"{path} is not a .csv, .tsv, .json or .json.gz file")

    def _first_visit(self, path: Path) -> bool:
        location = path.resolve()
        is_new = location not in self.visited
        self.visited.add(location)
        return is_new

    def _folder(self, folder: Path) -> Iterator[Run]:
        if not self._first_visit(folder):
            return
        if config := read_run_config(folder):
            if run := read_run_folder(folder, config, self.notes):
                yield run
            else:
                self.unevaluated.append(folder)
            return
        for path in sorted(folder.iterdir()):
            if path.name.startswith("."):  # Hydra keeps a copy of the config in .hydra
                continue
            if path.is_dir():
                yield from self._folder(path)
                continue
            try:
                yield from self._file(path)
            except NotCurvesError as error:
                if path.suffix.lower() in CSV_SUFFIXES:
                    self.skipped.append(str(error))

    def _file(self, path: Path) -> list[Run]:
        name = path.name.lower()
        if name.endswith(CSV_SUFFIXES) and self._first_visit(path):
            return read_csv_curves(path, self.notes)
        if name.endswith(JSON_SUFFIXES) and self._first_visit(path):
            return read_json_curves(path)
        return []


def read_run_config(folder: Path) -> dict[str, Any] | None:
    """The folder's config, or None if it is not a run folder."""
    path = RunPaths(folder).config
    if not path.is_file():
        return None
    try:
        config = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    is_ours = (
        isinstance(config, dict)
        and isinstance(config.get("env"), str)
        and isinstance(config.get("agent"), dict)
        and "name" in config["agent"]
        and config.keys() >= {"seed", "preset", "obs"}
    )
    return upgraded_settings(config) if is_ours else None


def read_log(path: Path, notes: list[str]) -> Curve | None:
    """The curve in a run's eval.csv or train.csv, or None while it has no complete row."""
    if not path.is_file() or len(path.read_bytes().splitlines()) < 2:
        return None
    table = read_table(path, ("frame", "return"), growing=True)
    return _curves(table, [()] * len(table.rows), notes, is_run_log=True).get(())


def read_run_folder(folder: Path, config: dict[str, Any], notes: list[str]) -> Run | None:
    curve = read_log(RunPaths(folder).table("eval"), notes)
    if curve is None:
        return None
    record = _read_json(path) if (path := RunPaths(folder).record).is_file() else None
    run_id = record.get("run_id") if isinstance(record, dict) else None
    task = canonical_task(config["env"])
    return Run(task, str(config["seed"]), curve, folder, config=config, run_id=run_id)


def read_csv_curves(path: Path, notes: list[str]) -> list[Run]:
    table = read_table(path, ("seed", "frame", "return"))
    if plain_name(table.heading("frame")) in STEP_NAMES:
        notes.append(
            f"{path}: the column {table.heading('frame')!r} is read as frames. "
            "If it counts agent steps, multiply it by the action repeat."
        )
    rows = len(table.rows)
    spellings = table.labels("task") if "task" in table.columns else [path.stem] * rows
    canonical = {spelling: canonical_task(spelling) for spelling in set(spellings)}
    tasks = [canonical[spelling] for spelling in spellings]
    methods: Sequence[str | Path]
    if "method" in table.columns:
        methods = table.labels("method")
    else:
        named_after_task = set(tasks) == {canonical_task(path.stem)}
        location = path.resolve()
        methods = [location.parent if named_after_task else location.with_suffix("")] * rows
    seeds = [re.sub(r"^(\d+)[.,]0+$", r"\1", seed) for seed in table.labels("seed")]
    curves = _curves(table, list(zip(methods, tasks, seeds, strict=True)), notes)
    if not curves:
        raise NotCurvesError(f"{path} has no row with a return")
    return [
        Run(task, seed, curve, path, method=method)
        for (method, task, seed), curve in curves.items()
    ]


def read_json_curves(path: Path) -> list[Run]:
    """Read a list of {task, method, seed, xs, ys}, as DreamerV3's scores are published."""
    records = _read_json(path)
    if not (isinstance(records, list) and any(isinstance(r, dict) and "xs" in r for r in records)):
        raise NotCurvesError(f"{path} is not a list of {{task, method, seed, xs, ys}}")
    runs = []
    for number, record in enumerate(records, start=1):
        try:
            frames, returns = np.array([record["xs"], record["ys"]], dtype=float)
            task, seed, method = (
                " ".join(str(record[key]).split()) for key in ("task", "seed", "method")
            )
            known = np.isfinite(frames) & np.isfinite(returns)
            curve = _merge_bursts(Curve.from_rows(frames[known], returns[known]))
        except (KeyError, TypeError, ValueError, IndexError):
            raise UserError(
                f"{path}, entry {number}: needs task, method, seed, "
                "and xs and ys as equally long, non-empty lists of numbers"
            ) from None
        runs.append(Run(canonical_task(task), seed, curve, path, method=method))
    return runs


def _read_json(path: Path) -> Any:
    content = path.read_bytes()
    try:
        return json.loads(gzip.decompress(content) if path.suffix.lower() == ".gz" else content)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None


def _merge_bursts(curve: Curve) -> Curve:
    """Average the episodes that parallel environments finish together into one evaluation."""
    mean_gap = (curve.end - curve.frames[0]) / len(curve.frames)
    ends_burst = np.append(np.diff(curve.frames) > mean_gap / 20, True)
    burst_ends = curve.frames[ends_burst]
    return Curve.from_rows(burst_ends[np.searchsorted(burst_ends, curve.frames)], curve.returns)


def _curves(
    table: Table, keys: Sequence[Any], notes: list[str], is_run_log: bool = False
) -> dict[Any, Curve]:
    """One curve for each distinct key, from the rows that have it."""
    frames, returns = table.numbers("frame"), table.numbers("return")
    has_return = ~np.isnan(returns)
    bad_frame = has_return & ~((frames >= 0) & (frames == np.round(frames)))
    if bad_frame.any():
        raise table.error(int(bad_frame.argmax()), "frame", "is not a whole number of frames")
    if not is_run_log:
        _refuse_rival_rows(table, keys, frames, returns)
    if not has_return.all():
        line = table.lines[int(has_return.argmin())]
        notes.append(f"{table.path}: rows without a return are skipped, the first on line {line}.")
    hours = None
    if "hours" in table.columns:
        hours = table.numbers("hours")
    elif "seconds" in table.columns:
        hours = table.numbers("seconds") / 3600

    rows_by_key: dict[Any, list[int]] = {}
    for row in np.flatnonzero(has_return).tolist():
        rows_by_key.setdefault(keys[row], []).append(row)
    return {
        key: Curve.from_rows(frames[rows], returns[rows], None if hours is None else hours[rows])
        for key, rows in rows_by_key.items()
    }


def _refuse_rival_rows(table: Table, keys: Sequence[Any], frames: Floats, returns: Floats) -> None:
    """Two returns at one frame may be episodes, or runs that differ in a setting: do not guess."""
    episodes = table.cells("episode") if "episode" in table.columns else [""] * len(keys)
    first_rows: dict[Any, int] = {}
    for row in np.flatnonzero(~np.isnan(returns)).tolist():
        first = first_rows.setdefault((keys[row], frames[row], episodes[row]), row)
        if returns[first] != returns[row]:
            raise UserError(
                f"{table.path}: lines {table.lines[first]} and {table.lines[row]} give one run two "
                "returns at one frame. Tell them apart in a 'method' or an 'episode' column."
            )
