"""From a collector's transitions to renders and windows."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tensordict import TensorDictBase
from torchrl.data import Writer

from drqv2_torchrl.keys import ACTION, DIVERGED, DONE, REWARD, TERMINATED
from drqv2_torchrl.replay.storage import Window, WindowStorage
from drqv2_torchrl.system.tensor_files import TensorFolder

_RECENT_FILE = "recent.safetensors"


class EpisodeWriter(Writer):
    """Writes consecutive steps, shaped `[time]` or `[environments, time]`, to a `WindowStorage`.

    A window has `horizon` steps of one episode. Shorter ones exist only where rewards would
    otherwise never be learned from: before a true termination, and in an episode that is shorter.
    """

    _storage: WindowStorage

    def __init__(self) -> None:
        super().__init__()
        # Per environment in mid-episode: its latest rows, the first one repeated to fill a stack.
        self._recent: dict[int, list[int]] = {}

    def add(self, data: TensorDictBase) -> None:
        """One step, shaped `[]` or `[environments]`."""
        self._write(data, data.numel(), 1)

    def extend(self, data: TensorDictBase) -> None:
        self._write(data, data.shape[:-1].numel(), data.shape[-1])

    def _write(self, data: TensorDictBase, streams: int, length: int) -> None:
        storage, batch_axes = self._storage, data.ndim

        def column(key: Any) -> np.ndarray:
            if (entry := data.get(key)) is None:
                raise KeyError(f"the transitions lack {key!r}")
            values = entry.numpy(force=True)
            return values.reshape(streams, length, *values.shape[batch_axes:])

        def renders(*prefix: str) -> list[np.ndarray]:
            return [
                column((*prefix, key))[:, :, -ring.data.shape[1] :]
                for key, ring in storage.observations.items()
            ]

        after = renders("next")
        steps = [np.concatenate([column(ACTION), column(REWARD)], axis=-1, dtype=np.float32)]
        steps += map(column, storage.fields)
        storage.check_columns([*after, *steps])
        terminated = diverged = done = column(DONE)
        if np.count_nonzero(done):  # Neither happens without it.
            terminated = column(TERMINATED)
            diverged = np.zeros_like(done) if data.get(DIVERGED, None) is None else column(DIVERGED)

        rows: list[list[np.ndarray]] = []
        windows: list[Window] = []
        for time, stream in itertools.product(range(length), range(streams)):
            if diverged[stream, time, 0]:
                self.abandon_episode(stream)
                continue
            if stream not in self._recent:
                first = [entry[stream, time] for entry in renders()]
                self._recent[stream] = [storage.next_row + len(rows)] * storage.frame_stack
                rows.append(first + [np.zeros_like(entry[stream, time]) for entry in steps])
            self._recent[stream].append(storage.next_row + len(rows))
            rows.append([entry[stream, time] for entry in (*after, *steps)])
            ended = bool(done[stream, time, 0])
            windows += self._finished_windows(stream, ended, bool(terminated[stream, time, 0]))
            if ended:
                self.abandon_episode(stream)
        if rows:
            storage.append([np.array(entries) for entries in zip(*rows, strict=True)], windows)

    def abandon_episode(self, stream: int) -> None:
        """Take the environment's next step as the start of a new episode."""
        self._recent.pop(stream, None)

    def _finished_windows(self, stream: int, ended: bool, terminated: bool) -> Iterator[Window]:
        stack, horizon = self._storage.frame_stack, self._storage.horizon
        recent = self._recent[stream]
        del recent[: -(stack + horizon)]
        steps = len(recent) - stack
        starts = steps if terminated else int(ended or steps == horizon)
        oldest_needed = min(rows[0] for rows in self._recent.values())
        for start in range(starts):
            yield Window(
                stack=recent[start : start + stack],
                next_stack=recent[-stack:],
                steps=recent[start + stack :],
                terminated=terminated,
                oldest_needed=oldest_needed,
            )

    def state_dict(self) -> dict[str, Any]:
        return {str(stream): list(rows) for stream, rows in self._recent.items()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._recent = {int(stream): list(rows) for stream, rows in state_dict.items()}

    def dumps(self, path: Path) -> None:
        TensorFolder(path).save(_RECENT_FILE, self.state_dict())

    def loads(self, path: Path) -> None:
        self.load_state_dict(TensorFolder(path).load(_RECENT_FILE))

    def _empty(self, empty_write_count: bool = True) -> None:
        self._recent.clear()
