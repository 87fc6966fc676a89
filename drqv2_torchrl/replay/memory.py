"""Where the replay's rows live: on the GPU, in RAM or on disk.

The memory is taken at the start, so it cannot run out later.
"""

import ctypes
import math
import mmap
import os
import shutil
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import torch
from tensordict import TensorDictBase
from torch import Tensor
from torchrl.envs import Transform

from drqv2_torchrl.config.schema import StorageChoice
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.system.device import Compute
from drqv2_torchrl.system.files import first_free
from drqv2_torchrl.system.machine import GIGABYTE, Neighbours, available_ram

_GPU_RESERVE = 3 * GIGABYTE  # for a run's networks, activations and rendering
_RAM_RESERVE = 3 * GIGABYTE
_RAM_PER_WORKER = GIGABYTE
_ALWAYS_IN_RAM = GIGABYTE // 20  # small beside the rest of the process
_POPULATE_WRITE = 23  # madvise's number for it, from Linux 5.14
_CLAIM_BYTES = 4 * 2**20  # The process can map nothing else during one call.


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
