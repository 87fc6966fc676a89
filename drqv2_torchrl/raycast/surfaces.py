"""From fragments to the vertices that OpenGL would light for them, and to places in textures.

A fragment is what one pixel shows of a plane, or one sample of a solid. OpenGL lights vertices,
and carries their colours on to the pixel's centre, even where that is past the triangle's edge.
Each fragment here has a `first` vertex, and adds shares of the differences to one or two others.
"""

import mujoco
import numpy as np

from drqv2_torchrl.raycast import geometry, textures
from drqv2_torchrl.raycast import vectors as v
from drqv2_torchrl.raycast.geometry import View
from drqv2_torchrl.raycast.vectors import (
    HALF,
    ONE,
    TWO,
    Number,
    Record,
    Vector,
    f32,
    i32,
    u64,
)

_MOST_CELLS = f32(mujoco.mjMAXPLANEGRID - 2)
_FACET = f32(1 / 8)  # in radians, about half of one of a solid's 28 slices
_GRAZING = f32(0.1)  # The facets at a silhouette face the eye at least this much, on average.

FRAGMENTS = v.columns(
    v.SAMPLES,
    numbers="x y sample_x sample_y depth second_share third_share cell_x cell_y lit reach",
    integers="sample first",
    vectors="point added colour",
)
VERTICES = v.columns(v.SAMPLES, vectors="point normal to_eye colour")
"""A solid's fragments use two such sets, and a plane's one."""

Grid = tuple[Number, Number, Number]


@v.compiled
def place_on_solid(work: Record, count: int, geom: Record, view: View) -> None:
    """Its vertices are dense, so one is put at each sample and one a step towards the centre."""
    fragments, at_sample, beside = work.fragments, work.vertices, work.second_vertices
    centre, (frame, core), kind = v.vector(geom.pos), geometry.unit_frame(geom), geom.type
    for i in v.each(count):
        origin, direction = geometry.ray(view, fragments.sample_x[i], fragments.sample_y[i])
        point = v.along(origin, direction, fragments.depth[i])
        local = v.into(frame, v.subtract(point, centre))
        normal = v.unit(v.out_of(frame, geometry.local_normal(kind, core, local, v.BLACK)))

        origin, direction = geometry.ray(view, fragments.x[i], fragments.y[i])
        offset = v.subtract(v.along(origin, direction, fragments.depth[i]), point)
        slope = v.smaller(v.dot(direction, normal), -_GRAZING)
        offset = v.along(offset, direction, -v.dot(offset, normal) / slope)
        local_offset = v.into(frame, offset)
        steps = v.larger(np.sqrt(v.dot(local_offset, local_offset)) * (ONE / _FACET), ONE)
        turned = geometry.local_normal(kind, core, local, v.scale(local_offset, ONE / steps))

        fragments.second_share[i] = steps
        v.store(fragments.point, i, v.add(point, offset))
        v.store(at_sample.point, i, point)
        v.store(at_sample.normal, i, normal)
        v.store(beside.point, i, v.along(point, offset, ONE / steps))
        v.store(beside.normal, i, v.unit(v.out_of(frame, turned)))


@v.compiled
def place_on_plane(work: Record, count: int, geom: Record, view: View) -> int:
    """Its vertices lie on a coarse grid, which shows. Returns how many the fragments need."""
    fragments, vertices = work.fragments, work.vertices
    centre, axes = v.vector(geom.pos), geometry.axes_of(geom)
    grid_x, grid_y = _grid(geom.size[0], geom.size[2]), _grid(geom.size[1], geom.size[2])
    for i in v.each(count):
        origin, direction = geometry.ray(view, fragments.x[i], fragments.y[i])
        depth = v.dot(v.subtract(centre, origin), axes[2]) / v.dot(direction, axes[2])
        depth = v.smaller(abs(depth), f32(1e6))  # The centre may be at or above the horizon.
        point = v.along(origin, direction, depth)
        x, y, _ = v.into(axes, v.subtract(point, centre))
        (cell_x, across), (cell_y, down) = _cell_of(x, grid_x), _cell_of(y, grid_y)
        # A cell is cut along its anti-diagonal, and its far triangle is the near one turned round.
        far = f32(across + down > ONE)
        fragments.depth[i], fragments.cell_x[i], fragments.cell_y[i] = depth, cell_x, cell_y
        fragments.second_share[i] = across + far * (ONE - TWO * across)
        fragments.third_share[i] = down + far * (ONE - TWO * down)
        fragments.first[i] = i32((cell_x * f32(256) + cell_y) * TWO + far)
        v.store(fragments.point, i, point)

    used, previous = u64(0), fragments.first[0] + 1
    for i in v.each(count):
        if fragments.first[i] != previous:  # Neighbours in one triangle share its vertices.
            previous = fragments.first[i]
            far = f32(previous & 1)
            for across, down in ((far, far), (ONE - far, far), (far, ONE - far)):
                vertices.point[0, used] = fragments.cell_x[i] + across
                vertices.point[1, used] = fragments.cell_y[i] + down
                used += u64(1)
        fragments.first[i] = used - u64(3)
    padded = v.whole_vectors(np.int64(used))
    for i in v.each(padded):
        x, y = _line(vertices.point[0, i], grid_x), _line(vertices.point[1, i], grid_y)
        v.store(vertices.point, i, v.along(v.along(centre, axes[0], x), axes[1], y))
        v.store(vertices.normal, i, axes[2])
    return padded


@v.inlined
def _grid(size: Number, spacing: Number) -> Grid:
    """Along one axis: the plane's half size, a cell's size, and where the whole cells start."""
    step = TWO * v.larger(spacing, size / _MOST_CELLS)
    return size, step, -step * np.floor(size / step + f32(1e-4))


@v.inlined
def _line(number: Number, grid: Grid) -> Number:
    size, step, start = grid
    return v.clamp(start + number * step, -size, size)


@v.inlined
def _cell_of(place: Number, grid: Grid) -> tuple[Number, Number]:
    """The cell's number, and how far across it the place is."""
    size, step, start = grid
    inside = size * f32(0.9999)
    cell = np.floor((v.clamp(place, -inside, inside) - start) * (ONE / step))
    low = _line(cell, grid)
    return cell, (place - low) / (_line(cell + ONE, grid) - low)


@v.compiled
def interpolate(work: Record, count: int, is_plane: bool) -> None:
    """From the vertices' colours to the fragments' `added`."""
    fragments, colours = work.fragments, work.vertices.colour
    if is_plane:
        for i in v.each(count):
            first = u64(fragments.first[i])
            base = v.load(colours, first)
            colour = v.between(base, v.load(colours, first + u64(1)), fragments.second_share[i])
            towards_third = v.subtract(v.load(colours, first + u64(2)), base)
            v.store(fragments.added, i, v.along(colour, towards_third, fragments.third_share[i]))
    else:
        for i in v.each(count):
            ends = v.load(colours, i), v.load(work.second_vertices.colour, i)
            v.store(fragments.added, i, v.between(*ends, fragments.second_share[i]))


@v.compiled
def map_plane(work: Record, count: int, geom: Record, texture: Record, view: View) -> None:
    fragments, lookups, pixel = work.fragments, work.lookups, work.pixel
    centre, (x_axis, y_axis, normal) = v.vector(geom.pos), geometry.axes_of(geom)
    (s_axis, s_centre), (t_axis, t_centre) = _wrap(geom, 0, x_axis), _wrap(geom, 1, y_axis)
    frame = v.scale(s_axis, f32(texture.width)), v.scale(t_axis, f32(texture.height)), normal
    right, up = v.into(frame, view.right), v.into(frame, view.up)
    for i in v.each(count):
        offset = v.subtract(v.load(fragments.point, i), centre)
        s, t = s_centre + v.dot(offset, s_axis), t_centre - v.dot(offset, t_axis)
        lookups.s[i], lookups.t[i], lookups.face[i] = s - np.floor(s), t - np.floor(t), 0
        # A pixel's width on the plane is a step to the side, and then back along the ray.
        direction = v.into(frame, geometry.ray(view, fragments.x[i], fragments.y[i])[1])
        back = v.scale(direction, -ONE / direction[2])
        across, down = v.along(right, back, right[2]), v.along(up, back, up[2])
        step = pixel * geometry.spread(view, fragments.depth[i])
        longest = v.larger(v.dot(across, across), v.dot(down, down))
        lookups.level[i] = textures.level_for(longest * step * step)


@v.inlined
def _wrap(geom: Record, number: int, axis: Vector) -> tuple[Vector, Number]:
    """One texture coordinate's gradient, and its value at the plane's centre."""
    size, repeats = geom.size[number], geom.texrepeat[number]
    half = HALF * (repeats if repeats > 0 else ONE) * (size if geom.texuniform else ONE)
    return v.scale(axis, half / size), half


@v.compiled
def map_solid(work: Record, count: int, geom: Record, texture: Record, view: View) -> None:
    frame = geometry.axes_of(geom) if geom.texuniform else geometry.unit_frame(geom)[0]
    step = work.pixel * np.sqrt(v.dot(view.up, view.up) * v.dot(frame[0], frame[0]))
    for i in v.each(count):
        offset = v.subtract(v.load(work.fragments.point, i), v.vector(geom.pos))
        width = step * geometry.spread(view, work.fragments.depth[i])
        textures.aim_at_cube(work.lookups, i, texture, v.into(frame, offset), width)
