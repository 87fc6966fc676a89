"""One tile: what each sample sees, directly and in the mirror, and the sky.

All blending is linear, so samples need no colours of their own. Each has a weight instead, which is
its share of its pixel: the geoms in front take what their opacity gives them, and pass on the rest.
"""

import numpy as np

from drqv2_torchrl.raycast import geometry, shading, surfaces, textures
from drqv2_torchrl.raycast import vectors as v
from drqv2_torchrl.raycast.geometry import PLANE, View
from drqv2_torchrl.raycast.shading import Scene
from drqv2_torchrl.raycast.vectors import (
    HALF,
    ONE,
    PIXELS,
    SAMPLES,
    TILE,
    TWO,
    ZERO,
    Number,
    Record,
    f32,
    i32,
    u64,
)

NONE = -1
MOST_GEOMS, MOST_VIEWS = 1000, shading.MOST_LIGHTS + 2
_SKY_DISTANCE = f32(0.7)  # of the far plane's
_NOWHERE = TWO, -TWO, TWO, -TWO
_FROM_BEHIND = f32(0.3)  # A plane seen from below is this opaque.

# OpenGL's four samples, from the tile's upper left. Sample s of pixel p has the number 64 s + p.
_ROW, _COLUMN = np.indices((TILE, TILE), f32).reshape(2, 1, PIXELS)
_SAMPLE_X = (_COLUMN + np.array([[3], [7], [1], [5]], f32) / 8).ravel()
_SAMPLE_Y = (_ROW + np.array([[7], [5], [3], [1]], f32) / 8).ravel()
_CENTRE_X, _CENTRE_Y = _COLUMN[0] + HALF, _ROW[0] + HALF

_TILE = v.columns(SAMPLES, "x y near depth weight share found", "owner", vectors="colour")
WORK = np.dtype(
    [
        ("tile", _TILE),
        *((name, geometry.RAYS) for name in ("rays", "light_rays")),
        ("fragments", surfaces.FRAGMENTS),
        *((name, surfaces.VERTICES) for name in ("vertices", "second_vertices")),
        ("lookups", textures.LOOKUPS),
        *((name, i32, MOST_GEOMS) for name in ("in_tile", "blended")),
        *((name, i32) for name in ("tile_count", "blended_count", "mirror", "sky", "shadows")),
        *((name, f32) for name in ("pixel", "far", "shadow_clip", "shadow_scale")),
        ("regions", f32, (MOST_VIEWS, 4)),
    ]
)
"""All that a tile is drawn in. `regions` are the parts of each view that its colours depend on."""


@v.inlined
def side_seen(geom: Record, camera: View) -> Number:
    return -ONE if geom.type == PLANE and geometry.height_above(geom, camera.eye) < 0 else ONE


@v.compiled
def draw_tile(work: Record, scene: Scene, sky: np.ndarray, left: Number, top: Number) -> None:
    tile, rays, pixel, far = work.tile, work.rays, work.pixel, work.far
    for p in v.each(PIXELS):
        tile.x[p], tile.y[p] = left + _CENTRE_X[p] * pixel, top - _CENTRE_Y[p] * pixel
        v.store(tile.colour, p, v.BLACK)
    for i in v.each(SAMPLES):
        rays.x[i], rays.y[i] = left + _SAMPLE_X[i] * pixel, top - _SAMPLE_Y[i] * pixel
        tile.weight[i], tile.owner[i] = f32(1 / 4), NONE
    region = left, left + f32(TILE) * pixel, top - f32(TILE) * pixel, top
    for number in range(len(scene.views)):
        bounds = work.regions[number]
        bounds[0], bounds[1], bounds[2], bounds[3] = (
            _NOWHERE if number < len(scene.lights) else region
        )
    camera = geometry.read_view(scene.views[-2])

    for number in (-2, -1):
        is_mirrored, view, count = number == -1, geometry.read_view(scene.views[number]), 0
        for index in range(len(scene.geoms)):
            work.in_tile[count] = index
            is_in = geometry.overlaps(scene.outlines[len(scene.views) + number, index], region)
            count += is_in and not (is_mirrored and index == work.mirror)
        work.tile_count = count
        if count:
            geometry.aim(rays, len(rays.x), view)
            _set_range(work, camera.near, far, is_mirrored)
            tint = scene.geoms[work.mirror].reflectance if is_mirrored else ONE
            _add_geoms(work, scene, camera, view, tint, work.shadows != 0 and not is_mirrored)
        if is_mirrored:
            break
        if work.sky != NONE and _take(tile, i32(NONE)):
            _add_sky(work, scene, sky, camera)
        if work.mirror == NONE or not _take(tile, work.mirror):
            break


@v.compiled
def _set_range(work: Record, near: Number, far: Number, is_mirrored: bool) -> None:
    tile, mirror = work.tile, work.mirror
    if is_mirrored:
        for i in v.each(SAMPLES):
            tile.near[i] = tile.depth[i] if tile.owner[i] == mirror else v.INFINITY
            tile.depth[i], tile.owner[i] = far, NONE
        return
    for i in v.each(SAMPLES):
        tile.near[i], tile.depth[i] = near, far
    if work.sky != NONE:  # It is painted on a cylinder, which hides what is beyond.
        for i in v.each(SAMPLES):
            x, y, z = v.load(work.rays.direction, i)
            tile.depth[i] = _SKY_DISTANCE * far / np.sqrt(v.larger(x * x + y * y, z * z))


@v.compiled
def _add_geoms(
    work: Record, scene: Scene, camera: View, view: View, tint: Number, shadows: bool
) -> None:
    """Add what lies between each sample's `near` and `depth`."""
    tile, rays, in_tile = work.tile, work.rays, work.in_tile[: work.tile_count]
    for index in in_tile:
        if not scene.geoms[index].transparent:
            geometry.cast(rays, len(rays.x), scene.geoms[index], ONE)
            for i in v.each(SAMPLES):
                hit, depth, owner = rays.hit[i], tile.depth[i], tile.owner[i]
                is_nearer = (hit >= tile.near[i]) & (hit <= depth)
                tile.depth[i], tile.owner[i] = (hit, index) if is_nearer else (depth, owner)

    # MuJoCo blends the transparent geoms from the front to the back, and then the other way.
    turns = 2 * work.blended_count
    for turn in range(turns):
        index = work.blended[min(turn, turns - 1 - turn)]
        if index in in_tile:
            geom = scene.geoms[index]
            side = side_seen(geom, camera)
            opacity = geom.rgba[3] * (ONE if side > 0 else _FROM_BEHIND)
            geometry.cast(rays, len(rays.x), geom, side)
            for i in v.each(SAMPLES):
                is_seen = (rays.hit[i] >= tile.near[i]) & (rays.hit[i] <= tile.depth[i])
                tile.share[i] = tile.weight[i] * (opacity if is_seen else ZERO)
                tile.found[i], tile.weight[i] = rays.hit[i], tile.weight[i] - tile.share[i]
            _add_shares(work, scene, index, view, tint, np.bool_(False))
    for index in in_tile:
        if _take(tile, index):
            _add_shares(work, scene, index, view, tint, shadows)


@v.compiled
def _take(tile: Record, owner: int) -> bool:
    """Give its samples their whole weight as their `share`. Returns whether it owns any."""
    is_seen = False
    for i in v.each(SAMPLES):
        is_own, weight = tile.owner[i] == owner, tile.weight[i]
        tile.share[i], tile.found[i] = weight if is_own else ZERO, tile.depth[i]
        is_seen |= is_own
    return is_seen


@v.inlined
def _pool_shares(tile: Record) -> None:
    """Hand each pixel's to its first sample."""
    share = tile.share
    for p in v.each(PIXELS):
        share[p] += share[PIXELS:][p] + share[2 * PIXELS :][p] + share[3 * PIXELS :][p]


@v.compiled
def _add_shares(
    work: Record, scene: Scene, index: int, view: View, tint: Number, shadows: bool
) -> None:
    """Shade a geom where it has a `share` of the samples, and add that to their pixels."""
    tile, fragments, is_plane = work.tile, work.fragments, scene.geoms[index].type == PLANE
    if is_plane:
        _pool_shares(tile)
    count = 0
    for i in v.each(PIXELS if is_plane else SAMPLES):
        fragments.sample[u64(count)] = i
        count += tile.share[i] > ZERO
    padded = v.whole_vectors(count)
    for i in v.each(padded):
        sample = u64(fragments.sample[u64(min(i, u64(count - 1)))])
        pixel = sample % u64(PIXELS)
        fragments.x[i], fragments.y[i] = tile.x[pixel], tile.y[pixel]
        if not is_plane:
            fragments.sample_x[i], fragments.sample_y[i] = work.rays.x[sample], work.rays.y[sample]
            fragments.depth[i] = tile.found[sample]
    if count:
        shading.shade(work, padded, scene, index, view, tint, shadows)
    for i in v.each(padded):
        v.store(fragments.colour, i, v.saturate(v.load(fragments.colour, i)))
    for i in v.each(count):
        sample = u64(fragments.sample[i])
        pixel, colour = sample % u64(PIXELS), v.load(fragments.colour, i)
        v.store(tile.colour, pixel, v.along(v.load(tile.colour, pixel), colour, tile.share[sample]))


@v.compiled
def _add_sky(work: Record, scene: Scene, sky: np.ndarray, camera: View) -> None:
    tile, lookups, texture = work.tile, work.lookups, scene.textures[work.sky]
    if sky[0, 0] == NONE:
        distance = _SKY_DISTANCE * work.far
        step = work.pixel * np.sqrt(v.dot(camera.up, camera.up)) * geometry.spread(camera, distance)
        centred = View(v.BLACK, *camera[1:])
        for p in v.each(PIXELS):
            x, y, z = v.along(*geometry.ray(centred, tile.x[p], tile.y[p]), distance)
            textures.aim_at_cube(lookups, p, texture, (x, z, -y), step)
        textures.look_up(lookups, sky.shape[1], texture, scene.texels)
        for p in v.each(PIXELS):
            v.store(sky, p, v.load(lookups.colour, p))
    _pool_shares(tile)
    for p in v.each(PIXELS):
        v.store(tile.colour, p, v.along(v.load(tile.colour, p), v.load(sky, p), tile.share[p]))
