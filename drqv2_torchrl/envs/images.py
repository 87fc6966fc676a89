"""Images as environments and recordings have them, made into the square RGB ones of a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

WHITE = 255

Bounds = tuple[Any, Any]
"""Black and white: numbers, or arrays shaped like the image."""

_SHORTEST_SIDE = 8
_MOST_CHANNELS = 16
_SHORTEST_SIDE_FROM_ZERO, _SHORTEST_BARE_SIDE = 16, 32
_ROUNDING = 1e-3  # of the range


def is_image(shape: Sequence[int], dtype: np.dtype, bounds: Bounds | None) -> bool:
    """Without a channel axis, only size and bounds can tell an image from a table of numbers."""
    if len(shape) == 2 and dtype != np.uint8:
        is_from_zero = bounds is not None and np.min(bounds[0]) >= 0
        return min(shape) >= (_SHORTEST_SIDE_FROM_ZERO if is_from_zero else _SHORTEST_BARE_SIDE)
    if len(shape) not in (2, 3, 4):
        return False
    height, width, channels = with_colors_last(np.broadcast_to(0, shape[-3:])).shape
    return min(height, width) >= _SHORTEST_SIDE and channels <= _MOST_CHANNELS


def with_colors_last(image: np.ndarray) -> np.ndarray:
    """`[H, W, C]`. The channel axis is the shorter of the first and the last."""
    if image.ndim == 2:
        return image[..., None]
    is_last = image.shape[-1] <= image.shape[0] or image.shape[-1] == 3
    return image if is_last else image.transpose(1, 2, 0)


def rgb_squares(values: np.ndarray, size: int, bounds: Bounds | None = None) -> np.ndarray:
    """uint8 `[size, size, 3 × images]`, from one image or from several along a first axis.

    Channels are taken in threes, and each that is left over as a grey image, so none is lost.
    `bounds` are black and white: by default 0 and 1 for floats, and 0 and 255 otherwise.
    """
    if values.ndim not in (2, 3, 4) or not values.size:
        raise ValueError(f"an image has 2 to 4 axes, but this is shaped {list(values.shape)}")
    values = _as_bytes(values, *bounds or usual_bounds(values.dtype))
    if values.shape == (size, size, 3):
        return values
    squares = []
    for image in map(with_colors_last, values if values.ndim == 4 else [values]):
        if (channels := image.shape[-1]) > _MOST_CHANNELS:
            raise ValueError(f"no end of the shape {list(values.shape)} can be a channel axis")
        in_threes = channels - channels % 3
        squares += [_square(image[..., at : at + 3], size) for at in range(0, in_threes, 3)]
        greys = (_square(image[..., at], size) for at in range(in_threes, channels))
        squares += [grey[..., None].repeat(3, axis=-1) for grey in greys]
    return side_by_channel(squares)


def usual_bounds(dtype: np.dtype) -> Bounds:
    return 0, 1 if dtype.kind in "fb" else WHITE


def side_by_channel(images: Sequence[np.ndarray]) -> np.ndarray:
    return images[0] if len(images) == 1 else np.concatenate(images, axis=-1)


def _as_bytes(values: np.ndarray, black: Any, white: Any) -> np.ndarray:
    are_levels = not isinstance(black, np.ndarray) and (black, white) == (0, WHITE)
    if are_levels and values.dtype.char == "B":
        return values
    shares = (values.astype(np.float32) - black) / (white - black)
    if not (shares.min() >= -_ROUNDING and shares.max() <= 1 + _ROUNDING):
        fault = f"black is {np.min(black):g} and white is {np.max(white):g}"
    elif are_levels and values.max() <= 1 and (values % 1).any():
        fault = f"white is {WHITE}, so the agent would see black"
    else:
        return (WHITE * shares).round().clip(0, WHITE).astype(np.uint8)
    raise ValueError(f"its values run from {values.min():g} to {values.max():g}, but {fault}")


def _square(image: np.ndarray, size: int) -> np.ndarray:
    if image.shape[:2] == (size, size):
        return image
    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.BOX))
