"""The logs' rows as TensorBoard events and, if asked for, in Weights & Biases."""

import itertools
import math
import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.errors import UserError, missing_extra
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.runs.logs import Row
from drqv2_torchrl.system.terminal import say

_TRIES_OF_AN_ID = 2


class TensorBoard:
    """A new file for each start, since a running TensorBoard never reads a file's bytes twice.

    Args:
        events: the files' path, without the start's number.
        start: how many times the run has started, this time included.
        since_frame: from where on earlier starts may have logged what the run has since lost.
    """

    def __init__(self, events: Path, start: int, since_frame: int) -> None:
        paths = (Path(f"{events}.{number:06d}") for number in itertools.count(start - 1))
        first = since_frame if next(paths).exists() else 0
        self.since_frame: float = first
        self._path = next(path for path in paths if not path.exists())
        self._add_event(file_version="brain.Event:2")
        # This drops the earlier events from that step on. A reader ignores the first that it sees.
        for _ in range(2):
            self._add_event(step=first, session_log=SessionLog(status=SessionLog.START))

    def write(self, table: str, row: Row) -> None:
        values = [Summary.Value(tag=tag, simple_value=x) for tag, x in _tagged(table, row).items()]
        self._add_event(step=int(row["frame"]), summary=Summary(value=values))

    def _add_event(self, **fields: Any) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())


class WeightsAndBiases:
    def __init__(self, run: Any, since_frame: float) -> None:
        self._run, self.since_frame = run, since_frame

    def write(self, table: str, row: Row) -> None:
        self._run.log({"frame": row["frame"], **_tagged(table, row)})


@contextmanager
def weights_and_biases(config: Config, folder: RunFolder) -> Iterator[WeightsAndBiases | None]:
    """The run counts as finished there only if the block ends without an exception."""
    if not config.log.wandb_project:
        yield None
        return
    run, since_frame = _open_wandb_run(config, folder)
    exit_code = 1
    try:
        run.define_metric("*", step_metric="frame")
        yield WeightsAndBiases(run, since_frame)
        exit_code = 0
    except KeyboardInterrupt:
        run.mark_preempting()
        raise
    finally:
        run.finish(exit_code=exit_code)


def import_wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        import wandb
    except ImportError:
        raise missing_extra("log.wandb_project", "wandb") from None
    return wandb


def _open_wandb_run(config: Config, folder: RunFolder) -> tuple[Any, float]:
    """The run there, and the first frame of the rows that it lacks."""
    record = folder.read_record()
    for _ in range(_TRIES_OF_AN_ID):
        try:
            return _init_wandb(config, folder, record.wandb_id or record.run_id), math.inf
        except UserError as error:
            if len(record.starts) == 1:
                raise
            cause = str(error).partition("\n")[0]
    # The id of a run that was deleted there is refused for good, often as a mere timeout.
    record.wandb_id = uuid.uuid4().hex
    run = _init_wandb(config, folder, record.wandb_id)
    folder.write_record(record)
    say(f"note: {cause}\nThe whole log goes to a new run there, {record.wandb_id}.", sys.stderr)
    return run, 0


def _init_wandb(config: Config, folder: RunFolder, run_id: str) -> Any:
    wandb = import_wandb()
    try:
        return wandb.init(
            project=config.log.wandb_project,
            id=run_id,
            name=folder.path.name,
            dir=folder.path,
            config=config.model_dump(),
            resume="allow",
        )
    except wandb.Error as error:
        wandb.teardown()  # Its service would go on trying, and refuse the id as being in use.
        hint = "log.wandb_project=null turns it off."
        raise UserError(f"Weights & Biases: {error}\n{hint}") from None


def _tagged(table: str, row: Row) -> dict[str, float]:
    return {f"{table}/{key}": value for key, value in row.items() if key != "frame"}
