"""The augmentations in plain NumPy, one sample at a time.

The tests' reference and the benchmark's baseline. It shares no code with the package. Each
function takes one observation, `[C, H, W]` or `[D]`, and that sample's random parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import hsv_to_rgb, rgb_to_hsv
from numpy import ndarray


def _to_bytes(values: ndarray) -> ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _frames(image: ndarray) -> ndarray:
    return image.reshape(-1, 3, *image.shape[1:])


def crop(image: ndarray, top: int, left: int, margin: int = 16) -> ndarray:
    _, height, width = image.shape
    return image[:, top : top + height - margin, left : left + width - margin]


def shift(image: ndarray, top: int, left: int, pad: int = 4) -> ndarray:
    return crop(np.pad(image, [(0, 0), (pad, pad), (pad, pad)], "edge"), top, left, 2 * pad)


def shift_bilinear(image: ndarray, top: float, left: float, pad: int = 4) -> ndarray:
    values = image.astype(np.float32)
    for axis, offset in ((1, top - pad), (2, left - pad)):
        whole, fraction = divmod(offset, 1)
        before = np.arange(image.shape[axis]) + int(whole)
        near, far = (values.take(index, axis, mode="clip") for index in (before, before + 1))
        values = (1 - fraction) * near + fraction * far
    return _to_bytes(values)


def translate(image: ndarray, top: int, left: int, margin: int = 8) -> ndarray:
    channels, height, width = image.shape
    frame = np.zeros((channels, height + margin, width + margin), image.dtype)
    frame[:, top : top + height, left : left + width] = image
    return frame


def window(image: ndarray, top: int, left: int, height: int, width: int) -> ndarray:
    box = np.s_[:, top : top + height, left : left + width]
    result = np.zeros_like(image)
    result[box] = image[box]
    return result


def cutout(
    image: ndarray, top: int, left: int, height: int, width: int, color: ndarray | None = None
) -> ndarray:
    result = image.copy()
    fill = 0 if color is None else color[:, None, None]
    _frames(result)[:, :, top : top + height, left : left + width] = fill
    return result


def grayscale(image: ndarray, chosen: int) -> ndarray:
    if not chosen:
        return image
    red, green, blue = _frames(image).astype(np.float32).swapaxes(0, 1)
    return _to_bytes(0.2989 * red + 0.587 * green + 0.114 * blue).repeat(3, axis=0)


def flip(image: ndarray, chosen: int) -> ndarray:
    return image[:, :, ::-1] if chosen else image


def rotate(image: ndarray, quarter_turns: int) -> ndarray:
    return np.rot90(image, quarter_turns, axes=(1, 2)) if quarter_turns else image


def random_conv(image: ndarray, kernel: ndarray) -> ndarray:
    centred = np.pad(_frames(image).astype(np.float32) - 128, [(0, 0), (0, 0), (1, 1), (1, 1)])
    _, height, width = image.shape
    # One large product would wake BLAS threads, which spin on and slow whatever is timed next.
    filtered = np.full((len(centred), 3, height * width), 128, np.float32)
    for y, x in np.ndindex(3, 3):
        neighbors = centred[:, :, y : y + height, x : x + width]
        filtered += kernel[:, :, y, x] @ neighbors.reshape(filtered.shape)
    return _to_bytes(filtered).reshape(image.shape)


def color_jitter(image: ndarray, hue: float, saturation: float, value: float) -> ndarray:
    hsv = rgb_to_hsv(np.moveaxis(_frames(image), 1, -1) / np.float32(255))
    hsv[..., 0] = (hsv[..., 0] + hue) % 1
    hsv[..., 1] *= saturation
    hsv[..., 2] *= value
    return _to_bytes(255 * np.moveaxis(hsv_to_rgb(hsv.clip(0, 1)), -1, 1)).reshape(image.shape)


PER_SAMPLE: dict[str, Callable[..., ndarray]] = {
    "shift": shift,
    "shift_bilinear": shift_bilinear,
    "crop": crop,
    "translate": translate,
    "window": window,
    "grayscale": grayscale,
    "cutout": cutout,
    "cutout_color": cutout,
    "flip": flip,
    "rotate": rotate,
    "random_conv": random_conv,
    "color_jitter": color_jitter,
    "amplitude_scale": np.multiply,
    "gaussian_noise": np.add,
}


def augment(name: str, batch: ndarray, draw: Sequence[ndarray], **settings: Any) -> ndarray:
    """Augment each sample of `batch` with its row of each array in `draw`."""
    columns = [part.tolist() if part.ndim == 1 else part for part in draw]
    samples = zip(batch, *columns, strict=True)
    return np.stack([PER_SAMPLE[name](*sample, **settings) for sample in samples])
