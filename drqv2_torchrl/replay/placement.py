"""Where the replay's renders live. The memory is taken at once, so it cannot run out later."""

import math
import mmap
import os
import shutil
import tempfile
from pathlib import Path

import torch

from drqv2_torchrl.config.schema import StorageChoice
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.hardware.memory import GIGABYTE, Neighbours, available_ram
from drqv2_torchrl.storage.locks import first_free

_GPU_RESERVE = 3 * GIGABYTE  # for a run's networks, activations and rendering
_RAM_RESERVE = 3 * GIGABYTE
_RAM_PER_WORKER = GIGABYTE
_ALWAYS_IN_RAM = GIGABYTE // 20  # small beside the rest of the process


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
    with first_free([Path(tempfile.gettempdir(), f"drqv2-torchrl-{os.getuid()}.lock")]):
        on_gpu = allowed("gpu") and device.type == "cuda"
        if on_gpu and size + gpu_reserve <= torch.cuda.mem_get_info(device)[0]:
            return torch.empty(shape, dtype=dtype, device=device), "gpu"
        spare_ram = available_ram() - ram_per_run * neighbours.runs_on_machine
        if allowed("ram") and size <= max(spare_ram, _ALWAYS_IN_RAM):
            return _tensor_on(_anonymous_memory(size), shape, dtype).zero_(), "ram"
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


def _file_memory(size: int, folder: Path | None) -> mmap.mmap:
    """A map of a nameless file, which the system frees however the process ends."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # writing to a hole on a full disk kills the process
            os.posix_fallocate(file.fileno(), 0, size)
        memory = mmap.mmap(file.fileno(), size)
    memory.madvise(mmap.MADV_RANDOM)
    return memory
