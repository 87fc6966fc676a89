"""train.csv, eval.csv, TensorBoard events and, if asked for, Weights & Biases."""

import csv
import os
import time
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypedDict

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from drqv2_torchrl.errors import UserError, missing_extra

_TABLES = ("train.csv", "eval.csv")
_EVENTS = "tensorboard/events.out.tfevents.run"


class LogMark(TypedDict):
    """How far the logs had come at a checkpoint."""

    sizes: dict[str, int]
    checksums: dict[str, int]


def has_rows(folder: Path) -> bool:
    """Whether a run has logged anything below its headers."""
    tables = (folder / name for name in _TABLES)
    return any(table.exists() and table.read_bytes().count(b"\n") > 1 for table in tables)


def check_unchanged(folder: Path, mark: LogMark) -> None:
    """Cutting an edited table back to its old size would cut it in mid-row."""
    for name in _TABLES:
        path = folder / name
        if not path.exists() or _checksum(path, mark["sizes"][name]) != mark["checksums"][name]:
            raise UserError(f"{path} was edited or has lost rows; restore it to resume")


def import_wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        import wandb
    except ImportError:
        raise missing_extra("log.wandb_project", "wandb") from None
    return wandb


class RunLog:
    """Append-only files, cut back to a checkpoint's sizes on resuming so that no row repeats.

    Args:
        columns: per table, such as `"train"`.
        mark: what `sync` returned when the checkpoint was made; None for a new run.
    """

    def __init__(
        self, folder: Path, columns: Mapping[str, Sequence[str]], mark: LogMark | None
    ) -> None:
        names, sizes = [*_TABLES, _EVENTS], mark["sizes"] if mark else {}
        self._folder = folder
        self._files = {name: _open_cut_to(folder / name, sizes.get(name, 0)) for name in names}
        self._events = RecordWriter(self._files[_EVENTS])
        self._tables = {
            table: csv.DictWriter(self._files[f"{table}.csv"], fields, lineterminator="\n")
            for table, fields in columns.items()
        }
        self._wandb: Any = None
        if not sizes:
            self._add_event(file_version="brain.Event:2")
            for writer in self._tables.values():
                writer.writeheader()

    def mirror_to_wandb(self, project: str, run_id: str, config: dict) -> None:
        wandb = import_wandb()
        try:
            self._wandb = wandb.init(
                project=project,
                id=run_id,
                name=self._folder.name,
                dir=self._folder,
                config=config,
                resume="allow",
            )
        except wandb.Error as error:
            raise UserError(
                f"Weights & Biases: {error}\nlog.wandb_project=null turns it off."
            ) from None
        self._wandb.define_metric("*", step_metric="frame")

    def write(self, table: str, row: Mapping[str, float]) -> None:
        self._tables[table].writerow({key: _short(value) for key, value in row.items()})
        scalars = {f"{table}/{key}": value for key, value in row.items() if key != "frame"}
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._add_event(step=int(row["frame"]), summary=Summary(value=values))
        for file in self._files.values():
            file.flush()
        if self._wandb:
            self._wandb.log({"frame": row["frame"], **scalars})

    def sync(self) -> LogMark:
        """Put every row on disk."""
        for file in self._files.values():
            file.flush()
            os.fsync(file.fileno())
        sizes = {name: os.fstat(file.fileno()).st_size for name, file in self._files.items()}
        checksums = {name: _checksum(self._folder / name, sizes[name]) for name in _TABLES}
        return LogMark(sizes=sizes, checksums=checksums)

    def close(self) -> None:
        if self._wandb:
            self._wandb.finish()
        for file in self._files.values():
            file.close()

    def _add_event(self, **fields: Any) -> None:
        self._events.write(Event(wall_time=time.time(), **fields).SerializeToString())


def _open_cut_to(path: Path, size: int) -> IO:
    path.parent.mkdir(exist_ok=True)
    file = (
        path.open("a", encoding="utf-8", newline="") if path.suffix == ".csv" else path.open("ab")
    )
    file.truncate(min(size, path.stat().st_size))
    return file


def _short(value: float) -> float | str:
    return value if isinstance(value, int) else f"{value:.8g}"


def _checksum(path: Path, size: int) -> int:
    return zlib.crc32(path.read_bytes()[:size])
