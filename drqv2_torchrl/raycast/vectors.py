"""Three-vectors as tuples, and what all of the caster's compiled code has in common.

The work is done a tile at a time, in plain loops over one array per coordinate, which the compiler
turns into vector instructions. That takes care: a Python float or an integer in a formula makes it
float64, hence the constants below. Without fast-math, each result is the one that IEEE 754 defines.
"""

from typing import Any

import numba
import numpy as np

f32, i32, u64 = np.float32, np.int32, np.uint64  # An unsigned index needs no check for wrapping.
ZERO, HALF, ONE, TWO, TINY, INFINITY = map(f32, (0, 0.5, 1, 2, 1e-20, np.inf))

TILE = 8
PIXELS = TILE * TILE
SAMPLES = 4 * PIXELS

BLACK = ZERO, ZERO, ZERO

Number = Any  # a float32
Vector = tuple[Number, Number, Number]
Record = Any  # one element of a structured array, which compiled code passes as a pointer

OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# These allocate nothing, so they need not count references to arrays.
compiled: Any = numba.njit(**OPTIONS, no_cpython_wrapper=True, _nrt=False)
inlined: Any = numba.njit(**OPTIONS, no_cpython_wrapper=True, _nrt=False, forceinline=True)


def columns(count: int, numbers: str = "", integers: str = "", vectors: str = "") -> np.dtype:
    """A record of named arrays, with room for `count` entries each."""
    kinds = ((numbers, f32, (count,)), (integers, i32, (count,)), (vectors, f32, (3, count)))
    return np.dtype([(name, *kind) for names, *kind in kinds for name in names.split()])


@inlined
def each(count: int) -> range:
    """Bounded and unsigned, so the compiler knows that a loop stays within each of its columns."""
    return range(u64(min(count, SAMPLES)))


@inlined
def whole_vectors(count: int) -> int:
    """Rounded up to eights, since a loop's last few turns would cost more one by one."""
    return count + 7 & ~7


@inlined
def vector(array: np.ndarray) -> Vector:
    return array[0], array[1], array[2]


@inlined
def load(column: np.ndarray, index: int) -> Vector:
    return column[0, index], column[1, index], column[2, index]


@inlined
def store(column: np.ndarray, index: int, v: Vector) -> None:
    column[0, index], column[1, index], column[2, index] = v


@inlined
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def multiply(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def scale(a: Vector, factor: Number) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def along(start: Vector, direction: Vector, distance: Number) -> Vector:
    return add(start, scale(direction, distance))


@inlined
def between(a: Vector, b: Vector, share: Number) -> Vector:
    return along(a, subtract(b, a), share)


@inlined
def dot(a: Vector, b: Vector) -> Number:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def unit(a: Vector) -> Vector:
    return scale(a, ONE / np.sqrt(dot(a, a) + TINY))


@inlined
def larger(a: Number, b: Number) -> Number:
    """One instruction, unlike `max`. Where `a` is NaN, this and `smaller` give `b`."""
    return a if a > b else b


@inlined
def smaller(a: Number, b: Number) -> Number:
    return a if a < b else b


@inlined
def clamp(x: Number, low: Number, high: Number) -> Number:
    return smaller(larger(x, low), high)


@inlined
def saturate(c: Vector) -> Vector:
    return clamp(c[0], ZERO, ONE), clamp(c[1], ZERO, ONE), clamp(c[2], ZERO, ONE)


@inlined
def into(axes: tuple[Vector, Vector, Vector], v: Vector) -> Vector:
    return dot(axes[0], v), dot(axes[1], v), dot(axes[2], v)


@inlined
def out_of(axes: tuple[Vector, Vector, Vector], v: Vector) -> Vector:
    return along(along(scale(axes[0], v[0]), axes[1], v[1]), axes[2], v[2])
