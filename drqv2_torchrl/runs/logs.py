"""train.csv, eval.csv, TensorBoard events and, if asked for, Weights & Biases."""

import csv
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from drqv2_torchrl.errors import UserError, missing_extra

_EVENTS = "tensorboard/events.out.tfevents.run"


def has_rows(folder: Path) -> bool:
    """Whether a run has logged anything below its headers."""
    return any(table.read_bytes().count(b"\n") > 1 for table in folder.glob("*.csv"))


def check_no_rows_lost(folder: Path, sizes: Mapping[str, int]) -> None:
    for name, size in sizes.items():
        path = folder / name
        if name != _EVENTS and (not path.exists() or path.stat().st_size < size):
            raise UserError(f"{path} has lost rows since the checkpoint; restore it to resume")


class RunLog:
    """Append-only files, cut back to a checkpoint's sizes on resuming so that no row repeats.

    Args:
        columns: per table, such as `"train"`.
        sizes: what `sync` returned when the checkpoint was made; empty for a new run.
    """

    def __init__(
        self, folder: Path, columns: Mapping[str, Sequence[str]], sizes: Mapping[str, int]
    ) -> None:
        names = [*(f"{table}.csv" for table in columns), _EVENTS]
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

    def mirror_to_wandb(self, project: str, run_id: str, folder: Path, config: dict) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        try:
            import wandb
        except ImportError:
            raise missing_extra("log.wandb_project", "wandb") from None
        try:
            self._wandb = wandb.init(
                project=project,
                id=run_id,
                name=folder.name,
                dir=folder,
                config=config,
                resume="allow",
            )
        except wandb.Error as error:
            raise UserError(f"Weights & Biases: {error}") from None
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

    def sync(self) -> dict[str, int]:
        """Put every row on disk, and return the files' sizes."""
        for file in self._files.values():
            file.flush()
            os.fsync(file.fileno())
        return {name: os.fstat(file.fileno()).st_size for name, file in self._files.items()}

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
