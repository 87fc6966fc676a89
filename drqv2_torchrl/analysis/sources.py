"""Find every run below the paths a user names."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from drqv2_torchrl.analysis.formats import (
    read_csv_curves,
    read_json_curves,
    read_run_config,
    read_run_folder,
)
from drqv2_torchrl.analysis.runs import Run, counted, listing
from drqv2_torchrl.analysis.tables import NotCurvesError
from drqv2_torchrl.errors import UserError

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
        elif path.name == "eval.csv" and read_run_config(path.parent):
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
