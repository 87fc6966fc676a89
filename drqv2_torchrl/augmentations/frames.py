"""Stacked RGB frames, for the augmentations that work on colours."""

import torch
from torch import Tensor

WHITE = 255


def split_frames(images: Tensor) -> Tensor:
    """View `[B, 3F, H, W]` as `[B, F, 3, H, W]`."""
    if images.shape[1] % 3:
        raise ValueError(f"expected stacked RGB frames, but got {images.shape[1]} channels")
    return images.unflatten(1, (images.shape[1] // 3, 3))


def require_uint8(images: Tensor) -> None:
    """Refuse floats, which do not say whether white is 1 or 255."""
    if images.dtype != torch.uint8:
        raise TypeError(f"this augmentation needs uint8 images, but got {images.dtype}")
