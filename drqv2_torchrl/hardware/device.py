"""The training device and the number format it computes in."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.hardware.device_names import parse_device
from drqv2_torchrl.hardware.gpu_check import check_kernels, has_usable_gpu


@dataclass(frozen=True)
class Compute:
    """Where updates run, and in which precision their matrix products do."""

    device: torch.device
    dtype: torch.dtype = torch.float32

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def upload(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copy a host tensor to the device without waiting for the work queued there."""
        return tensor.to(self.device, non_blocking=True)


def choose_compute(device: str = "auto", precision: str = "auto") -> Compute:
    chosen = _choose_device(device)
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16(chosen) else "float32"
    return Compute(chosen, getattr(torch, precision))


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 instructions; emulating them is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def tune_process(compute: Compute) -> None:
    """Process-wide settings that make updates faster."""
    if compute.on_gpu:
        torch.cuda.set_device(compute.device)
        torch.backends.cudnn.benchmark = True
        # The host only handles single observations, where more threads cost more than they give.
        torch.set_num_threads(1)
    keep_freed_memory()


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks, which each update would then fault in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # M_TRIM_THRESHOLD and M_MMAP_MAX in malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


def _choose_device(name: str) -> torch.device:
    kind, index = parse_device(name)
    if kind == "cpu" or not (has_usable_gpu() or kind == "cuda"):
        return torch.device("cpu")
    if (index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"device={name}: PyTorch {torch.__version__} sees {torch.cuda.device_count()} "
            "CUDA devices. Use device=cpu or device=auto."
        )
    device = torch.device("cuda", index or 0)
    check_kernels(device)
    return device
