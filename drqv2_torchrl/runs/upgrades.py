"""Checkpoints of format 1, which left the logs' rows and the best policy to their own files."""

import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.runs.logs import TABLES, as_tensor, csv_table, read_rows, table_path
from drqv2_torchrl.runs.mirrors import EVENTS_NAME
from drqv2_torchrl.runs.state import Best, RunState
from drqv2_torchrl.terminal import say


def from_format_1(state: Any, folder: RunFolder, best_file: Best | None) -> RunState:
    mark, texts = state.pop("logs"), {}
    for name in TABLES:
        path = table_path(folder.path, name)
        if text := _unedited_table(path, mark):
            texts[name] = text
        elif text := _table_from_events(folder, name, state):
            texts[name] = text
            rows = text.count(b"\n") - 1
            say(f"note: {path} was changed; TensorBoard's events restore {rows} rows", sys.stderr)
    state["tables"] = {name: as_tensor(text) for name, text in texts.items()}
    policy = best_file and best_file["policy"]
    if policy and policy["frame"] <= state["policy"]["frame"]:
        state["best"] = best_file
    else:
        scores = [row["episode_return"] for row in read_rows(texts.get("eval", b""))]
        state["best"] = Best(score=max(scores), policy=None) if scores else None
    return state


def _unedited_table(path: Path, mark: dict[str, Any]) -> bytes | None:
    with suppress(FileNotFoundError, UnicodeDecodeError):
        # Reading it as text undoes what an editor changes merely by saving.
        text = path.read_text(encoding="utf-8-sig").encode()[: mark["sizes"][path.name]]
        if zlib.crc32(text) == mark["checksums"][path.name]:
            return text
    return None


def _table_from_events(folder: RunFolder, name: str, state: RunState) -> bytes:
    """The events hold the same rows, in float32."""
    last = state["step"] if name == "train" else state["evaluated_step"]
    unscored = [snapshot["step"] for snapshot in state["unscored"] if name == "eval"]
    rows = [
        row
        for row in _event_rows(folder.tensorboard / EVENTS_NAME, name)
        if last is not None and int(row["step"]) <= last and int(row["step"]) not in unscored
    ]
    columns = list(dict.fromkeys(["frame", *(key for row in rows for key in row)]))
    return csv_table(columns, rows) if rows else b""


def _event_rows(path: Path, table: str) -> Iterator[dict[str, str]]:
    for event in LegacyEventFileLoader(str(path)).Load() if path.is_file() else ():
        values = {value.tag: np.float32(value.simple_value) for value in event.summary.value}
        if f"{table}/step" in values:
            yield {"frame": str(event.step)} | {
                tag.partition("/")[2]: np.format_float_positional(value, trim="-")
                for tag, value in values.items()
            }
