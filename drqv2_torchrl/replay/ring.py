"""A ring of the replay's rows, and the segments in which it is saved."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from drqv2_torchrl.system.tensor_files import TensorFolder

_COMMON_TYPES = (torch.uint8, torch.float32, torch.int64)
_SEGMENT_BYTES = 64 * 2**20
_SEGMENT_NAME = re.compile(r"[a-z_]+[0-9]*(_[0-9]{10}){2}\.safetensors")


def write_rows(target: Tensor, start: int, rows: np.ndarray | Tensor) -> None:
    """Without waiting for a GPU. On the host, NumPy writes a few rows sooner than torch."""
    if target.is_cpu and target.dtype in _COMMON_TYPES and isinstance(rows, np.ndarray):
        target.numpy()[start : start + len(rows)] = rows
    else:
        target[start : start + len(rows)].copy_(torch.as_tensor(rows), non_blocking=target.is_cuda)


class _Segment(NamedTuple):
    name: str
    start: int
    end: int
    checksum: str


class Ring:
    """Rows are numbered from the first ever appended, so their numbers outlive any layout."""

    def __init__(self, name: str, data: Tensor) -> None:
        self.name = name
        self.data = data
        self.clear()

    def clear(self, at: int = 0) -> None:
        self.start = self.end = at
        self._folder: Path | None = None
        self._segments: list[_Segment] = []

    def append(self, rows: np.ndarray | Tensor) -> None:
        capacity = self.data.shape[0]
        while len(rows):
            offset = self.end % capacity
            part, rows = rows[: capacity - offset], rows[capacity - offset :]
            write_rows(self.data, offset, part)
            self.end += len(part)
        self.start = max(self.start, self.end - capacity)

    def gather(self, numbers: Tensor) -> Tensor:
        rows = self.data.index_select(0, numbers.flatten() % len(self.data))
        return rows.unflatten(0, numbers.shape)

    def read(self, start: int, end: int) -> Tensor:
        first = self.data[start % len(self.data) :][: end - start]
        wrapped = end - start - len(first)
        return torch.cat([first, self.data[:wrapped]]) if wrapped else first

    def save(self, folder: TensorFolder) -> dict[str, Any]:
        """Write the rows that `folder` lacks. Returns what `load` needs, files included."""
        self._segments = [segment for segment in self._segments if segment.end > self.start]
        earlier = (folder.path / segment.name for segment in self._segments)
        if folder.path != self._folder or not all(file.exists() for file in earlier):
            self._folder, self._segments = folder.path, []
        saved = self._segments[-1].end if self._segments else self.start
        rows_per_segment = max(_SEGMENT_BYTES // self.data[0].nbytes, 1)
        for start in range(saved, self.end, rows_per_segment):
            end = min(start + rows_per_segment, self.end)
            name = f"{self.name}_{start:010d}_{end:010d}.safetensors"
            checksum = folder.save(name, {"rows": self.read(start, end)}, compress=True)
            self._segments.append(_Segment(name, start, end, checksum))
        return {
            "start": self.start,
            "files": {name: [start, end] for name, start, end, _ in self._segments},
            "checksums": {segment.name: segment.checksum for segment in self._segments},
        }

    def load(self, folder: TensorFolder, saved: dict[str, Any]) -> None:
        self.clear(at=saved["start"])
        for name, checksum in segments_of({self.name: saved}):
            start, end = saved["files"][name]
            self._segments.append(_Segment(name, start, end, checksum or folder.checksum(name)))
            self.append(folder.load(name, checksum)["rows"][self.end - start :])
        self._folder = folder.path


def segments_of(index: dict[str, Any]) -> Iterator[tuple[str, str | None]]:
    """Each file's name and checksum, from what the rings' `save` returned. Format 1 has none."""
    for ring in index.values():
        yield from ((name, ring.get("checksums", {}).get(name)) for name in ring["files"])


def remove_unused_segments(folder: TensorFolder, indexes: Sequence[dict[str, Any]]) -> None:
    needed = {name for index in indexes for name, _ in segments_of(index)}
    rings = {ring for index in indexes for ring in index}
    for name in folder.names(_SEGMENT_NAME.fullmatch):
        if name not in needed and name.rsplit("_", 2)[0] in rings:
            folder.remove(name)
