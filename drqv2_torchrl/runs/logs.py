"""train.csv and eval.csv. They are output: checkpoints hold their rows, and restore them."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from drqv2_torchrl.runs.layout import TABLES, RunPaths
from drqv2_torchrl.system.files import atomic, set_aside, sync

Row = Mapping[str, float]
_ROWS_OF_A_RUN = re.compile(rb"[-+.,0-9e\n]*")


class Mirror(Protocol):
    """Somewhere else that rows go."""

    since_frame: float
    """It also wants the rows already logged from this frame on."""

    def write(self, table: str, row: Row) -> None: ...


class RunLog:
    """Brings the files to what `tables` hold, and appends to them.

    Args:
        tables: as `state_dict` returned them.
        after_kill: whether the run may have logged rows since, which are then dropped.
    """

    def __init__(self, folder: RunPaths, tables: Mapping[str, bytes], after_kill: bool) -> None:
        self._folder = folder
        self._tables = {
            name: _Table(folder.table(name), text, after_kill) for name, text in tables.items()
        }
        self._mirrors: list[Mirror] = []

    def has_column(self, name: str) -> bool:
        return any(name in table.columns for table in self._tables.values())

    def use_columns(
        self, columns: Mapping[str, Sequence[str]], earlier: Mapping[str, str] = {}
    ) -> None:
        """New ones are empty so far, or as in `earlier`. This also starts the tables."""
        for name, headings in columns.items():
            if name not in self._tables:
                path = self._folder.table(name)
                self._tables[name] = _Table(path, _csv_line(headings), after_kill=False)
            self._tables[name].use_columns(list(headings), earlier)

    def mirror_to(self, mirror: Mirror) -> None:
        for name, table in self._tables.items():
            for row in read_rows(table.text):
                if row["frame"] >= mirror.since_frame:
                    mirror.write(name, row)
        self._mirrors.append(mirror)

    def write(self, table: str, row: Row) -> None:
        self._tables[table].append(row)
        for mirror in self._mirrors:
            mirror.write(table, row)

    def state_dict(self) -> dict[str, bytes]:
        """The tables, which this also puts on disk."""
        for table in self._tables.values():
            table.repair()
            sync(table.path)
        return {name: bytes(table.text) for name, table in self._tables.items()}


class _Table:
    def __init__(self, path: Path, text: bytes, after_kill: bool) -> None:
        self.path, self.text = path, bytearray(text)
        self.columns = text.partition(b"\n")[0].decode().split(",")
        self._restore(after_kill)

    def use_columns(self, columns: list[str], earlier: Mapping[str, str]) -> None:
        if columns != self.columns:
            rows = ({**earlier, **row} for row in csv.DictReader(self.text.decode().splitlines()))
            self.columns, self.text = columns, bytearray(csv_table(columns, rows))
            self._rewrite()

    def append(self, row: Row) -> None:
        self.repair()
        line = _csv_line([_short(row[key]) if key in row else "" for key in self.columns])
        # Not kept open, since an editor that saves the file replaces it.
        with self.path.open("ab") as file:
            file.write(line)
        self.text += line
        self._left_as = self._stamp()

    def repair(self) -> None:
        if self._stamp() != self._left_as:
            self._restore(after_kill=False)

    def _restore(self, after_kill: bool) -> None:
        found = self.path.read_bytes() if self.path.exists() else None
        if found != self.text:
            may_be_ahead = found and after_kill and found.startswith(self.text)
            if found and not (may_be_ahead and _ROWS_OF_A_RUN.fullmatch(found, len(self.text))):
                set_aside(self.path, "differs from the run's log up to its checkpoint")
            self._rewrite()
        self._left_as = self._stamp()

    def _rewrite(self) -> None:
        with atomic(self.path) as partial:
            partial.write_bytes(self.text)
        self._left_as = self._stamp()

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


def has_rows(folder: RunPaths) -> bool:
    """Whether a run has logged anything below its headers."""
    tables = map(folder.table, TABLES)
    return any(table.exists() and table.read_bytes().count(b"\n") > 1 for table in tables)


def read_rows(text: bytes | bytearray) -> Iterator[Row]:
    for row in csv.DictReader(text.decode().splitlines()):
        yield {key: float(cell) for key, cell in row.items() if cell}


def csv_table(columns: Sequence[str], rows: Iterable[Mapping[str, str]]) -> bytes:
    lines = [columns, *([row.get(key, "") for key in columns] for row in rows)]
    return b"".join(map(_csv_line, lines))


def _csv_line(cells: Sequence[str]) -> bytes:
    return f"{','.join(cells)}\n".encode()


def _short(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.8g}"
