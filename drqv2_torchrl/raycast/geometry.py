"""Views, which make rays, and where rays meet MuJoCo's shapes."""

from typing import NamedTuple

import mujoco
import numpy as np

from drqv2_torchrl.raycast import vectors as v
from drqv2_torchrl.raycast.vectors import (
    INFINITY,
    ONE,
    TINY,
    ZERO,
    Number,
    Record,
    Vector,
    compiled,
    f32,
    inlined,
)

_TYPES = mujoco.mjtGeom
PLANE, CAPSULE = int(_TYPES.mjGEOM_PLANE), int(_TYPES.mjGEOM_CAPSULE)
CYLINDER, BOX = int(_TYPES.mjGEOM_CYLINDER), int(_TYPES.mjGEOM_BOX)
SHAPES = (PLANE, CAPSULE, CYLINDER, BOX, int(_TYPES.mjGEOM_SPHERE), int(_TYPES.mjGEOM_ELLIPSOID))

RAYS = v.columns(v.SAMPLES, numbers="x y hit", vectors="origin direction")
VIEW_SIZE = 14
Rectangle = tuple[Number, Number, Number, Number]  # left, right, bottom, top


class View(NamedTuple):
    """What the camera, its mirror image or a light sees. Its image spans -1 to 1 both ways.

    Distances along a view's rays are depths, measured along `forward`.
    """

    eye: Vector
    right: Vector
    up: Vector
    """This and `right` are as long as half of the image is wide at a depth of 1."""
    forward: Vector
    parallel: Number
    """1 where the rays are parallel, and 0 where they start at the eye."""
    near: Number


@compiled
def look(
    eye: Vector, forward: Vector, up: Vector, half_width: Number, parallel: bool, near: Number
) -> View:
    forward = v.unit(forward)
    right = v.scale(v.unit(v.cross(forward, up)), half_width)
    return View(eye, right, v.cross(right, forward), forward, f32(parallel), near)


@compiled
def write_view(row: np.ndarray, view: View) -> None:
    for place, value in enumerate((*view[0], *view[1], *view[2], *view[3], view[4], view[5])):
        row[place] = value


@inlined
def read_view(row: np.ndarray) -> View:
    vectors = v.vector(row), v.vector(row[3:]), v.vector(row[6:]), v.vector(row[9:])
    return View(*vectors, row[12], row[13])


@compiled
def mirrored(view: View, plane: Record) -> View:
    normal = axes_of(plane)[2]
    back = v.scale(normal, f32(-2))
    return View(
        v.along(view.eye, back, height_above(plane, view.eye)),
        v.along(view.right, back, v.dot(view.right, normal)),
        v.along(view.up, back, v.dot(view.up, normal)),
        v.along(view.forward, back, v.dot(view.forward, normal)),
        view.parallel,
        view.near,
    )


@inlined
def ray(view: View, x: Number, y: Number) -> tuple[Vector, Vector]:
    aside = v.along(v.scale(view.right, x), view.up, y)
    return v.along(view.eye, aside, view.parallel), v.along(
        view.forward, aside, ONE - view.parallel
    )


@inlined
def spread(view: View, depth: Number) -> Number:
    """How much wider the image is at this depth than at 1."""
    return view.parallel + (ONE - view.parallel) * depth


@inlined
def project(view: View, point: Vector) -> Vector:
    """Its x and y in the image, and its depth."""
    x, y, depth = v.into((view.right, view.up, view.forward), v.subtract(point, view.eye))
    shrink = ONE / (v.dot(view.up, view.up) * spread(view, depth))
    return x * shrink, y * shrink, depth


@compiled
def aim(rays: Record, count: int, view: View) -> None:
    """From the rays' places in the image to their origins and directions."""
    for i in v.each(count):
        origin, direction = ray(view, rays.x[i], rays.y[i])
        v.store(rays.origin, i, origin)
        v.store(rays.direction, i, direction)


@inlined
def axes_of(geom: Record) -> tuple[Vector, Vector, Vector]:
    m = geom.mat
    return (m[0], m[3], m[6]), (m[1], m[4], m[7]), (m[2], m[5], m[8])


@inlined
def height_above(plane: Record, point: Vector) -> Number:
    return v.dot(v.subtract(point, v.vector(plane.pos)), axes_of(plane)[2])


@inlined
def unit_frame(geom: Record) -> tuple[tuple[Vector, Vector, Vector], Number]:
    """Axes that take the shape to one of size 1, and there the half length of a capsule's core.

    A sphere and an ellipsoid are then capsules of no length.
    """
    (x, y, z), (width, depth, height) = axes_of(geom), v.vector(geom.size)
    core = ZERO
    if geom.type == CAPSULE:
        core, height = height / width, width
    return (v.scale(x, ONE / width), v.scale(y, ONE / depth), v.scale(z, ONE / height)), core


@inlined
def bounding_radius(geom: Record) -> Number:
    width, depth, height = v.vector(geom.size)
    if geom.type == CAPSULE:
        return width + height
    if geom.type in (BOX, CYLINDER):
        return np.sqrt(
            width * width + height * height + (depth * depth if geom.type == BOX else ZERO)
        )
    return max(width, depth, height)


@compiled
def outline(view: View, geom: Record) -> Rectangle:
    """A rectangle of the view's image that holds the geom."""
    width, depth, height = v.vector(geom.size)
    height = ZERO if geom.type == PLANE else height + (width if geom.type == CAPSULE else ZERO)
    left = bottom = INFINITY
    right = top = -INFINITY
    behind = 0
    for corner in range(8):
        signs = f32(2 * (corner & 1) - 1), f32((corner & 2) - 1), f32((corner & 4) // 2 - 1)
        offset = v.out_of(axes_of(geom), v.multiply(signs, (width, depth, height)))
        x, y, z = project(view, v.add(v.vector(geom.pos), offset))
        left, right, bottom, top = min(left, x), max(right, x), min(bottom, y), max(top, y)
        behind += z <= ZERO
    if behind:
        reach = INFINITY if behind < 8 else -INFINITY
        return -reach, reach, -reach, reach
    return left, right, bottom, top


@inlined
def overlaps(a: np.ndarray, b: Rectangle | np.ndarray) -> bool:
    return (a[0] <= b[1]) & (b[0] <= a[1]) & (a[2] <= b[3]) & (b[2] <= a[3])


@inlined
def widen(a: np.ndarray, b: Rectangle) -> None:
    a[0], a[1], a[2], a[3] = min(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), max(a[3], b[3])


@inlined
def _in_ball(origin: Vector, direction: Vector) -> tuple[Number, Number]:
    """Where a ray enters and leaves the unit ball, or NaN. Far balls keep their precision."""
    inverse = ONE / (v.dot(direction, direction) + TINY)
    middle = -v.dot(origin, direction) * inverse
    closest = v.along(origin, direction, middle)
    half = np.sqrt((ONE - v.dot(closest, closest)) * inverse)
    return middle - half, middle + half


@inlined
def _in_tube(origin: Vector, direction: Vector) -> tuple[Number, Number]:
    return _in_ball((origin[0], origin[1], ZERO), (direction[0], direction[1], ZERO))


@inlined
def _in_slab(
    origin: Number, direction: Number, inside: tuple[Number, Number]
) -> tuple[Number, Number]:
    """The part of `inside` that lies between -1 and 1 along one axis."""
    inverse = ONE / direction
    a, b = (-ONE - origin) * inverse, (ONE - origin) * inverse
    return v.larger(v.smaller(a, b), inside[0]), v.smaller(v.larger(a, b), inside[1])


@inlined
def _local_ray(rays: Record, i: int, centre: Vector, frame: tuple) -> tuple[Vector, Vector]:
    origin = v.into(frame, v.subtract(v.load(rays.origin, i), centre))
    return origin, v.into(frame, v.load(rays.direction, i))


@compiled
def cast(rays: Record, count: int, geom: Record, side: Number) -> None:
    """Set `rays.hit` to where each ray enters the geom, or to NaN.

    A plane stops only the rays that come from its `side`: 1 is above, -1 below and 0 either.
    """
    centre, (frame, core), miss = v.vector(geom.pos), unit_frame(geom), f32(np.nan)
    if geom.type == PLANE:
        frame = frame[0], frame[1], axes_of(geom)[2]
        for i in v.each(count):
            origin, direction = _local_ray(rays, i, centre, frame)
            distance = -origin[2] / direction[2]
            x, y, _ = v.along(origin, direction, distance)
            is_hit = (abs(x) <= ONE) & (abs(y) <= ONE) & (direction[2] * side <= ZERO)
            rays.hit[i] = distance if is_hit else miss
    elif geom.type == BOX:
        for i in v.each(count):
            origin, direction = _local_ray(rays, i, centre, frame)
            inside = _in_slab(origin[0], direction[0], (-INFINITY, INFINITY))
            inside = _in_slab(origin[1], direction[1], inside)
            enters, leaves = _in_slab(origin[2], direction[2], inside)
            rays.hit[i] = enters if enters <= leaves else miss
    elif geom.type == CYLINDER:
        for i in v.each(count):
            origin, direction = _local_ray(rays, i, centre, frame)
            enters, leaves = _in_slab(origin[2], direction[2], _in_tube(origin, direction))
            rays.hit[i] = enters if enters <= leaves else miss
    else:
        for i in v.each(count):
            origin, direction = _local_ray(rays, i, centre, frame)
            # A capsule is a ball swept along its core. The ray meets the ball at the tube's height.
            height = origin[2] + direction[2] * _in_tube(origin, direction)[0]
            ball = origin[0], origin[1], origin[2] - v.clamp(height, -core, core)
            rays.hit[i] = _in_ball(ball, direction)[0]


@inlined
def local_normal(kind: int, core: Number, point: Vector, step: Vector) -> Vector:
    """A `step` away from a point on a solid, on the same face. All are in its `unit_frame`."""
    x, y, z = point
    if kind == BOX:
        most = v.larger(v.larger(abs(x), abs(y)), abs(z))
        return x * f32(abs(x) == most), y * f32(abs(y) == most), z * f32(abs(z) == most)
    is_cap = z * z > x * x + y * y
    x, y, z = v.add(point, step)
    if kind == CYLINDER:
        return (ZERO, ZERO, z) if is_cap else (x, y, ZERO)
    return x, y, z - v.clamp(z, -core, core)
