"""Find every run below the paths that a user names."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from drqv2_torchrl.analysis import importers
from drqv2_torchrl.analysis.names import Metric
from drqv2_torchrl.analysis.notes import Notes, listing
from drqv2_torchrl.analysis.runs import Run
from drqv2_torchrl.analysis.tables import NotCurvesError
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.layout import RunPaths

CSV_SUFFIXES = (".csv", ".tsv")
JSON_SUFFIXES = (".json", ".json.gz")


def find_runs(paths: Sequence[Path], metric: Metric, notes: Notes) -> list[Run]:
    """The runs in the order of `paths`. A file that cannot be read is an error if it is named."""
    search = _Search(metric)
    runs = [run for path in paths for run in search.named(path)]
    if not runs:
        reasons = [*search.skipped, *(f"no evaluation yet in {p}" for p in search.unevaluated)]
        why = f": {listing(reasons, 3)}" if reasons else ""
        raise UserError(f"no learning curves found in {listing(paths, 3)}{why}")
    notes.add("Skipped", search.skipped)
    notes.add("No evaluation yet", search.unevaluated)
    return runs


class _Search:
    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.skipped: list[str] = []
        self.unevaluated: list[Path] = []
        self.visited: set[Path] = set()

    def named(self, path: Path) -> Iterator[Run]:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        is_log = path == RunPaths(path.parent).table("eval")
        if path.is_dir():
            yield from self._found(path)
        elif is_log and (runs := self._run_folder(path.parent)) is not None:
            yield from runs
        elif path.name.lower().endswith(CSV_SUFFIXES + JSON_SUFFIXES):
            yield from self._file(path)
        else:  # a shell pattern such as runs/* also matches logs
            self.skipped.append(f"{path} is not a .csv, .tsv, .json or .json.gz file")

    def _first_visit(self, path: Path) -> bool:
        location = path.resolve()
        is_new = location not in self.visited
        self.visited.add(location)
        return is_new

    def _found(self, path: Path) -> Iterator[Run]:
        try:
            yield from self._folder(path) if path.is_dir() else self._file(path)
        except (NotCurvesError, OSError) as error:
            if not isinstance(error, importers.OtherJSONError):
                self.skipped.append(str(error))

    def _folder(self, folder: Path) -> Iterator[Run]:
        if not self._first_visit(folder):
            return
        try:
            if (runs := self._run_folder(folder)) is not None:
                yield from runs
                return
        except NotCurvesError:
            if RunPaths(folder).table("eval").exists():
                raise
        for path in sorted(folder.iterdir()):
            if not path.name.startswith("."):
                yield from self._found(path)

    def _run_folder(self, folder: Path) -> list[Run] | None:
        if config := importers.read_run_config(folder):
            read = importers.read_own_folder
        elif config := importers.read_foreign_config(folder):
            read = importers.read_foreign_folder
        else:
            return None
        if not self._first_visit(RunPaths(folder).table("eval")):
            return []
        if run := read(folder, config, self.metric):
            return [run]
        self.unevaluated.append(folder)
        return []

    def _file(self, path: Path) -> list[Run]:
        name = path.name.lower()
        if name.endswith(CSV_SUFFIXES) and self._first_visit(path):
            return importers.read_csv(path, self.metric)
        if name.endswith(JSON_SUFFIXES) and self._first_visit(path):
            return importers.read_json(path, self.metric)
        return []
