"""Working through a batch in the way that suits the device.

A GPU or a compiler wants a few operations of fixed shape on the whole batch. An eager CPU wants
little memory traffic, and has no device to wait for.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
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


def crop_each(images: Tensor, top: Tensor, left: Tensor, height: int, width: int) -> Tensor:
    """Cut a `height` × `width` patch from each image."""
    if _can_copy_rows(images):
        patches, chosen = _patches_in_memory(images.contiguous(), top, left, height, width)
        return patches.index_select(0, chosen)
    patches = images.unfold(2, height, 1).unfold(3, width, 1)
    return patches[torch.arange(len(images), device=images.device), :, top, left]


def frame_each(images: Tensor, top: Tensor, left: Tensor, margin: int) -> Tensor:
    """Paste each image into a black frame `margin` pixels larger."""
    batch, channels, height, width = images.shape
    if _can_copy_rows(images):
        frames = images.new_zeros(batch, channels, height + margin, width + margin)
        patches, chosen = _patches_in_memory(frames, top, left, height, width)
        # With 64-bit indices, torch would scatter pixel by pixel.
        patches.index_add_(0, chosen.int() if frames.numel() < 2**31 else chosen, images)
        return frames
    padded = F.pad(images, [margin] * 4)
    return crop_each(padded, margin - top, margin - left, height + margin, width + margin)


def _can_copy_rows(images: Tensor) -> bool:
    # A gradient would need the overlapping view below written out in full.
    return is_eager_cpu(images) and len(images) > 0 and not images.requires_grad


def _patches_in_memory(
    images: Tensor, top: Tensor, left: Tensor, height: int, width: int
) -> tuple[Tensor, Tensor]:
    """A view of the patch that starts at each element of `images`, and each image's index in it.

    With a single index a CPU copies whole rows, ten times faster than it gathers pixels.
    """
    batch, channels, rows, columns = images.shape
    extent = ((channels - 1) * rows + height - 1) * columns + width
    patches = images.as_strided(
        (images.numel() - extent + 1, channels, height, width), (1, rows * columns, columns, 1)
    )
    image_starts = torch.arange(batch, device=images.device) * (channels * rows * columns)
    return patches, image_starts + top * columns + left


def shift_each(images: Tensor, down: Tensor, right: Tensor) -> Tensor:
    """Read each image from its own offset, repeating the border where that leads outside."""
    height, width = images.shape[-2:]
    rows = (torch.arange(height, device=images.device) + down[:, None]).clamp(0, height - 1)
    columns = (torch.arange(width, device=images.device) + right[:, None]).clamp(0, width - 1)
    sources = (rows[:, :, None] * width + columns[:, None, :]).flatten(1)
    flat = images.flatten(2)
    return flat.gather(2, sources[:, None].expand_as(flat)).view(images.shape)
