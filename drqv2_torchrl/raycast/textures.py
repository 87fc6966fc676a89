"""A model's textures with their mipmaps, and trilinear look-ups in them."""

from typing import NamedTuple

import mujoco
import numpy as np

from drqv2_torchrl.raycast import vectors as v
from drqv2_torchrl.raycast.vectors import (
    HALF,
    ONE,
    TWO,
    ZERO,
    Number,
    Record,
    Vector,
    f32,
    i32,
    u64,
)

FLAT = int(mujoco.mjtTexture.mjTEXTURE_2D)
_LEVELS = 16
_TEXTURE = np.dtype(
    [*((name, i32) for name in ("width", "height", "faces", "levels")), ("starts", i32, _LEVELS)]
)
LOOKUPS = v.columns(
    v.SAMPLES,
    numbers="s t level share across down",
    integers="face mipmap first stride top_left top_right bottom_left bottom_right",
    vectors="colour",
)
"""`s` and `t` run from 0 to 1 over a `face`. With the `level`, they lead to the `colour`."""


class Textures(NamedTuple):
    table: np.ndarray
    texels: np.ndarray
    """Each face of each level has a border of one texel, so that a look-up never wraps."""


def read_textures(model: mujoco.MjModel) -> Textures:
    table, parts, size = np.zeros(model.ntex, _TEXTURE), [np.zeros(0, i32)], 0
    for index, entry in enumerate(table):
        width, height, is_flat = (
            model.tex_width[index],
            model.tex_height[index],
            model.tex_type[index] == FLAT,
        )
        data = model.tex_data[model.tex_adr[index] :][: width * height * model.tex_nchannel[index]]
        image = data.reshape(-1, height if is_flat else width, width, model.tex_nchannel[index])
        entry["faces"], entry["height"], entry["width"] = image.shape[:3]
        for level in range(_LEVELS):
            entry["levels"], entry["starts"][level] = level + 1, size
            bordered = np.pad(
                image, [(0, 0), (1, 1), (1, 1), (0, 0)], "wrap" if is_flat else "edge"
            )
            packed = np.zeros((*bordered.shape[:3], 4), np.uint8)
            for channel in range(3):
                packed[..., channel] = bordered[..., channel]
            parts.append(packed.view("<i4").ravel())
            size += len(parts[-1])
            if image.shape[1:3] == (1, 1):
                break
            image = (_halved(_halved(image, 1), 2) + HALF).astype(np.uint8)
    return Textures(table, np.concatenate(parts))


def _halved(image: np.ndarray, axis: int) -> np.ndarray:
    """As Mesa makes a mipmap: the larger image, interpolated at the smaller one's centres."""
    old = image.shape[axis]
    new = max(1, old // 2)
    share, first = np.modf((np.arange(new) + 0.5) * old / new - 0.5)
    low, high = (image.take(first.astype(int) + step, axis, mode="clip") for step in (0, 1))
    share = share.astype(f32).reshape(-1, *[1] * (3 - axis))
    return low * (ONE - share) + high * share


@v.inlined
def level_for(squared_texels: Number) -> Number:
    """The mipmap level where a pixel spans so many texels. A float's bits are nearly its log₂."""
    return (f32(f32(squared_texels).view(i32)) * f32(2**-23) - f32(127)) * HALF


@v.inlined
def _on_cube(direction: Vector) -> tuple[int, Number, Number, Number]:
    """OpenGL's face, s and t in this direction, and how fast s and t change with it."""
    x, y, z = direction
    if abs(x) >= abs(y) and abs(x) >= abs(z):
        face, major, s, t = 0, x, -z if x > 0 else z, -y
    elif abs(y) >= abs(z):
        face, major, s, t = 2, y, x, z if y > 0 else -z
    else:
        face, major, s, t = 4, z, x if z > 0 else -x, -y
    rate = HALF / abs(major)
    return face + (major < 0), HALF + s * rate, HALF + t * rate, rate


@v.inlined
def aim_at_cube(lookups: Record, i: int, texture: Record, direction: Vector, step: Number) -> None:
    """`step` is how much `direction` changes from one pixel to the next."""
    face, lookups.s[i], lookups.t[i], rate = _on_cube(direction)
    lookups.face[i] = min(face, texture.faces - 1)
    texels = step * rate * f32(texture.width)
    lookups.level[i] = level_for(texels * texels)


@v.compiled
def look_up(lookups: Record, count: int, texture: Record, texels: np.ndarray) -> None:
    last, full_width, full_height = f32(texture.levels - 1), texture.width, texture.height
    is_between_levels = False
    for i in v.each(count):
        v.store(lookups.colour, i, v.BLACK)
        lookups.level[i] = v.clamp(lookups.level[i], ZERO, last)
        is_between_levels |= lookups.level[i] > ZERO
    for upper in range(1 + is_between_levels):
        for i in v.each(count):
            lower = np.floor(lookups.level[i])
            level = i32(v.smaller(lower + f32(upper), last))
            shrink = i32(127 - level << 23).view(f32)
            width = v.larger(np.floor(f32(full_width) * shrink), ONE)
            height = v.larger(np.floor(f32(full_height) * shrink), ONE)
            x = v.clamp(lookups.s[i], ZERO, ONE) * width + HALF
            y = v.clamp(lookups.t[i], ZERO, ONE) * height + HALF
            lookups.across[i], lookups.down[i] = x - np.floor(x), y - np.floor(y)
            lookups.share[i] = abs(f32(1 - upper) - (lookups.level[i] - lower)) * f32(1 / 255)
            lookups.mipmap[i], lookups.stride[i] = level, i32(width + TWO)
            row = i32(f32(lookups.face[i]) * (height + TWO) + np.floor(y))
            lookups.first[i] = row * i32(width + TWO) + i32(x)
        for i in v.each(count):
            top = u64(texture.starts[u64(lookups.mipmap[i])] + lookups.first[i])
            bottom, one = top + u64(lookups.stride[i]), u64(1)
            lookups.top_left[i], lookups.top_right[i] = texels[top], texels[top + one]
            lookups.bottom_left[i], lookups.bottom_right[i] = texels[bottom], texels[bottom + one]
        for i in v.each(count):
            colour = v.between(
                _blend(lookups.top_left[i], lookups.top_right[i], lookups.across[i]),
                _blend(lookups.bottom_left[i], lookups.bottom_right[i], lookups.across[i]),
                lookups.down[i],
            )
            v.store(lookups.colour, i, v.along(v.load(lookups.colour, i), colour, lookups.share[i]))


@v.inlined
def _blend(left: int, right: int, share: Number) -> Vector:
    return v.between(_unpacked(left), _unpacked(right), share)


@v.inlined
def _unpacked(texel: int) -> Vector:
    return f32(i32(texel & 255)), f32(i32(texel >> 8 & 255)), f32(i32(texel >> 16))
