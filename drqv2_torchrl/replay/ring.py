"""The newest rows of an endless table, saved in append-only segments."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from drqv2_torchrl.storage.files import PARTIAL_SUFFIX
from drqv2_torchrl.storage.tensor_files import load_state, save_state

_SEGMENT_BYTES = 64 * 2**20
_SEGMENT_NAME = re.compile(r"[a-z_]+(_\d{10}){2}\.safetensors")


class Ring:
    """Rows are numbered from the first ever appended, so their numbers outlive any layout."""

    def __init__(self, name: str, data: Tensor) -> None:
        self.name = name
        self.data = data
        self.clear()

    def clear(self, at: int = 0) -> None:
        self.start = self.end = at
        self._folder: Path | None = None
        self._segments: list[list[int]] = []

    def append(self, rows: Tensor) -> None:
        self.end += len(rows)
        self.start = max(self.start, self.end - len(self.data))
        rows = rows[-len(self.data) :]
        for part in self._views(self.end - len(rows), self.end):
            part.copy_(rows[: len(part)], non_blocking=part.is_cuda)
            rows = rows[len(part) :]

    def gather(self, numbers: Tensor) -> Tensor:
        rows = self.data.index_select(0, numbers.flatten() % len(self.data))
        return rows.unflatten(0, numbers.shape)

    def read(self, start: int, end: int) -> Tensor:
        parts = list(self._views(start, end))
        return parts[0] if len(parts) == 1 else torch.cat([self.data[:0], *parts])

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the rows that `folder` lacks. Returns what `load` needs, files included."""
        self._segments = [segment for segment in self._segments if segment[1] > self.start]
        earlier = (folder / self._file_name(*segment) for segment in self._segments)
        if folder != self._folder or not all(file.exists() for file in earlier):
            self._folder, self._segments = folder, []
        saved = self._segments[-1][1] if self._segments else self.start
        rows_per_segment = max(_SEGMENT_BYTES // self.data[0].nbytes, 1)
        for start in range(saved, self.end, rows_per_segment):
            end = min(start + rows_per_segment, self.end)
            save_state({"rows": self.read(start, end)}, folder / self._file_name(start, end))
            self._segments.append([start, end])
        files = {self._file_name(*segment): segment for segment in self._segments}
        return {"start": self.start, "files": files}

    def load(self, folder: Path, saved: dict[str, Any]) -> None:
        self.clear(at=saved["start"])
        for start, end in saved["files"].values():
            rows = load_state(folder / self._file_name(start, end))["rows"]
            self.append(rows[self.end - start :])
        self._folder, self._segments = folder, list(saved["files"].values())

    def _file_name(self, start: int, end: int) -> str:
        return f"{self.name}_{start:010d}_{end:010d}.safetensors"

    def _views(self, start: int, end: int) -> Iterator[Tensor]:
        while start < end:
            offset = start % len(self.data)
            view = self.data[offset : offset + end - start]
            start += len(view)
            yield view


def remove_unused_segments(folder: Path, indexes: Sequence[dict[str, Any]]) -> None:
    """Delete the segments that no index needs. Each holds what its rings' `save` returned."""
    needed = {name for index in indexes for ring in index.values() for name in ring["files"]}
    for file in folder.glob("*"):
        is_segment = _SEGMENT_NAME.fullmatch(file.name.removesuffix(PARTIAL_SUFFIX))
        if is_segment and file.name not in needed:
            file.unlink()
