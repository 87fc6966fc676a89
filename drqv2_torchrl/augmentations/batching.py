"""Working through a batch in the way that suits the device.

A GPU or a compiler wants a few operations of fixed shape on the whole batch. An eager CPU wants
little memory traffic, and has no device to wait for.
"""

from collections.abc import Callable

import torch
from torch import Tensor

_CHUNK_ELEMENTS = 2**19


def is_eager_cpu(images: Tensor) -> bool:
    """Whether the values are at hand: not on a GPU, and not a tracer's stand-in."""
    return images.is_cpu and not torch.compiler.is_compiling() and type(images) is Tensor


def apply_in_float(change: Callable[..., Tensor], images: Tensor, *per_sample: Tensor) -> Tensor:
    """`change(images, *per_sample)`, which computes in floats, rounded to the images' type.

    The CPU goes in chunks, so that the float intermediates stay in its cache.
    """
    if not is_eager_cpu(images) or images.numel() <= _CHUNK_ELEMENTS:
        return _rounded(change(images, *per_sample), images.dtype)
    count = -(-images.numel() // _CHUNK_ELEMENTS)
    chunks = zip(*(tensor.chunk(count) for tensor in (images, *per_sample)), strict=True)
    return torch.cat([_rounded(change(*chunk), images.dtype) for chunk in chunks])


def _rounded(values: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return values.to(dtype)
    # A CPU converts floats to bytes twice as fast by way of a wider integer.
    return values.round_().to(torch.int32).to(dtype)
