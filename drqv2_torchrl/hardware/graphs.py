"""CUDA graphs: one launch for a function of many small kernels."""

import logging
from collections.abc import Callable
from typing import Any

from tensordict.nn import CudaGraphModule

_WARMUP_CALLS = 3  # cuDNN picks its kernels and Adam creates its state during these


def graphed(function: Callable[..., Any], enabled: bool) -> Callable[..., Any]:
    """`function`, replayed from a CUDA graph after its first calls. Each call runs it once."""
    if not enabled:
        return function
    logging.getLogger("tensordict").setLevel(logging.WARNING)
    return CudaGraphModule(function, warmup=_WARMUP_CALLS)
