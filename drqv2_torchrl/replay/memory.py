"""Where the replay's rows live: in rings on the GPU, in RAM or on disk, and in saved segments.

The memory is taken at the start, so it cannot run out later.
"""

import ctypes
import math
import mmap
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tensordict import TensorDictBase
from torch import Tensor
from torchrl.envs import Transform

from drqv2_torchrl.config.schema import StorageChoice
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.system.device import Compute
from drqv2_torchrl.system.files import first_free
from drqv2_torchrl.system.machine import GIGABYTE, Neighbours, available_ram
from drqv2_torchrl.system.tensor_files import TensorFolder

_GPU_RESERVE = 3 * GIGABYTE  # for a run's networks, activations and rendering
_RAM_RESERVE = 3 * GIGABYTE
_RAM_PER_WORKER = GIGABYTE
_ALWAYS_IN_RAM = GIGABYTE // 20  # small beside the rest of the process
_POPULATE_WRITE = 23  # madvise's number for it, from Linux 5.14
_CLAIM_BYTES = 4 * 2**20  # The process can map nothing else during one call.

_COMMON_TYPES = (torch.uint8, torch.float32, torch.int64)
_SEGMENT_BYTES = 64 * 2**20
_SEGMENT_NAME = re.compile(r"[a-z_]+[0-9]*(_[0-9]{10}){2}\.safetensors")


class Upload(Transform):
    """Takes a sample from the host to the GPU, where the transforms after it then run."""

    def __init__(self, compute: Compute) -> None:
        super().__init__()
        self._compute = compute

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        return tensordict.apply(lambda entry: self._compute.upload(entry.pin_memory()))


def allocate(
    shape: tuple[int, ...],
    dtype: torch.dtype,
    choice: StorageChoice,
    device: torch.device,
    folder: Path | None,
    neighbours: Neighbours,
) -> tuple[torch.Tensor, str]:
    """A tensor in the fastest allowed place that it fits, and that place's name."""
    size = math.prod(shape) * dtype.itemsize
    gpu_reserve = _GPU_RESERVE * neighbours.runs_on_card
    ram_per_run = _RAM_RESERVE + _RAM_PER_WORKER * neighbours.workers_per_run

    def allowed(place: str) -> bool:
        return choice in ("auto", place)

    # Runs that start together must not all count on the same free memory.
    with ExitStack() as lock:
        lock_file = Path(tempfile.gettempdir(), f"drqv2-torchrl-{os.getuid()}.lock")
        lock.enter_context(first_free([lock_file]))
        on_gpu = allowed("gpu") and device.type == "cuda"
        if on_gpu and size + gpu_reserve <= torch.cuda.mem_get_info(device)[0]:
            return torch.empty(shape, dtype=dtype, device=device), "gpu"
        spare_ram = available_ram() - ram_per_run * neighbours.runs_on_machine
        if allowed("ram") and size <= max(spare_ram, _ALWAYS_IN_RAM):
            rows = _tensor_on(_anonymous_memory(size), shape, dtype)
            _claim(rows, lock)
            return rows, "ram"
        if allowed("disk") and size <= shutil.disk_usage(folder or tempfile.gettempdir()).free:
            return _tensor_on(_file_memory(size, folder), shape, dtype), "disk"
    where = "on the GPU, in RAM or on disk" if choice == "auto" else f"with replay.storage={choice}"
    raise UserError(
        f"the replay's {size / GIGABYTE:.1f} GB do not fit {where}; lower replay.capacity"
    )


def _tensor_on(memory: mmap.mmap, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.frombuffer(memory, dtype=dtype).view(shape)


def _anonymous_memory(size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def _claim(rows: Tensor, lock: ExitStack) -> None:
    """Have the system back every page. That takes seconds, so the run need not wait for it.

    The thread changes no content, and releases `lock` when it is done.
    """
    madvise = ctypes.CDLL(None).madvise  # Unlike mmap's own, it lets other threads run.
    madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

    def populate(start: int) -> bool:
        length = min(_CLAIM_BYTES, rows.nbytes - start)
        return madvise(rows.data_ptr() + start, length, _POPULATE_WRITE) == 0

    def populate_all(held: ExitStack) -> None:
        with held:
            all(map(populate, range(0, rows.nbytes, _CLAIM_BYTES)))

    if rows.nbytes > _ALWAYS_IN_RAM and populate(0):
        threading.Thread(None, populate_all, "claim", [lock.pop_all()], daemon=True).start()
    else:
        rows.zero_()


def _file_memory(size: int, folder: Path | None) -> mmap.mmap:
    """A map of a nameless file, which the system frees however the process ends."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # writing to a hole on a full disk kills the process
            os.posix_fallocate(file.fileno(), 0, size)
        memory = mmap.mmap(file.fileno(), size)
    memory.madvise(mmap.MADV_RANDOM)
    return memory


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
