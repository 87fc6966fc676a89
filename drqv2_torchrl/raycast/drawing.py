"""One image: its views and outlines, and the tiles that may differ from the image before."""

from typing import NamedTuple

import numpy as np

from drqv2_torchrl.raycast import geometry, shading, tiles
from drqv2_torchrl.raycast import vectors as v
from drqv2_torchrl.raycast.geometry import PLANE, View
from drqv2_torchrl.raycast.shading import Scene
from drqv2_torchrl.raycast.tiles import MOST_GEOMS, MOST_VIEWS, NONE
from drqv2_torchrl.raycast.vectors import HALF, ONE, PIXELS, TILE, TWO, Record, f32, i32, u64

_OPAQUE = f32(0.995)
_KEPT = np.dtype([("sky", f32, (3, PIXELS)), ("regions", f32, (MOST_VIEWS, 4))])


class Canvas(NamedTuple):
    """What lasts from one image of a size to the next. It saves work, and changes no pixel."""

    image: np.ndarray
    kept: np.ndarray
    """For each tile."""
    work: np.ndarray
    outlines: np.ndarray
    """Of this image and of the one before."""
    before: np.ndarray
    """The words of the last image's geoms, then of its lights, its eyes and its camera's axes."""
    counts: np.ndarray
    """The last image's numbers of geoms and lights."""


def blank_canvas(size: int, record_bytes: int) -> Canvas:
    side = -(-size // TILE)
    return Canvas(
        np.zeros((size, size, 3), np.uint8),
        np.zeros((side, side), _KEPT),
        np.zeros(1, tiles.WORK),
        np.zeros((2, MOST_VIEWS, MOST_GEOMS, 4), f32),
        np.zeros((MOST_GEOMS + 3, shading.MOST_LIGHTS * record_bytes // 4), i32),
        np.full(2, NONE),
    )


def draw(
    image: np.ndarray,
    kept: np.ndarray,
    works: np.ndarray,
    outlines: np.ndarray,
    before: np.ndarray,
    counts: np.ndarray,
    geoms: np.ndarray,
    lights: np.ndarray,
    eyes: np.ndarray,
    geom_count: int,
    light_count: int,
    table: np.ndarray,
    texels: np.ndarray,
) -> None:
    """Bring a `Canvas` up to date with the arrays of an `mjvScene`."""
    geoms, lights, work = geoms[:geom_count], lights[:light_count], works[0]
    views = np.empty((light_count + 2, geometry.VIEW_SIZE), f32)
    scene = Scene(geoms, lights, table, texels, views, outlines[0])
    work.pixel, work.far = TWO / f32(len(image)), eyes[0].frustum_far
    _prepare(work, scene, eyes[0], eyes[1], outlines[1])

    moved = np.empty(geom_count, np.bool_)
    for index in range(geom_count):
        moved[index] = _has_changed(geoms[index : index + 1].view(i32), before[index])
    is_new = _has_changed(lights.view(i32), before[-3]) | _has_changed(eyes.view(i32), before[-2])
    is_new |= counts[0] != geom_count or counts[1] != light_count
    counts[0], counts[1] = geom_count, light_count
    # The sky ignores the eye's place.
    has_turned = _has_changed(views[-2, 3:].view(i32), before[-1])

    for top in range(0, len(image), TILE):
        for left in range(0, len(image), TILE):
            own = kept[top // TILE, left // TILE]
            if has_turned:
                own.sky[0, 0] = NONE
            if is_new or _is_touched(own.regions, len(views), outlines, moved):
                x, y = f32(left) * work.pixel - ONE, ONE - f32(top) * work.pixel
                tiles.draw_tile(work, scene, own.sky, x, y)
                _keep(work, own, image, top, left)


@v.compiled
def _has_changed(words: np.ndarray, before: np.ndarray) -> bool:
    has_changed = False
    for i in range(u64(len(words))):
        has_changed |= before[i] != words[i]
        before[i] = words[i]
    return has_changed


@v.compiled
def _is_touched(regions: np.ndarray, views: int, outlines: np.ndarray, moved: np.ndarray) -> bool:
    """Whether a geom that has changed is or was in a tile, in its mirror or in its light."""
    for index in range(len(moved)):
        for number in range(views * moved[index]):
            for time in range(2):
                if geometry.overlaps(outlines[time, number, index], regions[number]):
                    return True
    return False


@v.compiled
def _keep(work: Record, own: Record, image: np.ndarray, top: int, left: int) -> None:
    for row in range(min(TILE, len(image) - top)):
        for column in range(min(TILE, len(image) - left)):
            for channel in range(3):
                level = v.smaller(work.tile.colour[channel, u64(row * TILE + column)], ONE)
                image[u64(top + row), u64(left + column), channel] = i32(level * f32(255) + HALF)
    for number in range(MOST_VIEWS):
        for side in range(4):
            own.regions[number, side] = work.regions[number, side]


@v.compiled
def _prepare(
    work: Record, scene: Scene, left_eye: Record, right_eye: Record, old_outlines: np.ndarray
) -> None:
    """Fill in the scene's views and outlines."""
    eye = v.between(v.vector(left_eye.pos), v.vector(right_eye.pos), HALF)
    near, is_parallel = left_eye.frustum_near, left_eye.orthographic != 0
    half_width = left_eye.frustum_top / (ONE if is_parallel else near)
    forward, up = v.vector(left_eye.forward), v.vector(left_eye.up)
    camera = geometry.look(eye, forward, up, half_width, is_parallel, near)
    _sort_out(work, scene.geoms, camera)
    for number in range(len(scene.views)):
        view = camera
        if number < len(scene.lights):
            light = scene.lights[number]
            view = shading.light_view(light, work.shadow_clip, work.shadow_scale, near)
        elif number > len(scene.lights) and work.mirror != NONE:
            view = geometry.mirrored(camera, scene.geoms[work.mirror])
        geometry.write_view(scene.views[number], view)
        for index in range(len(scene.geoms)):
            bounds, old = scene.outlines[number, index], old_outlines[number, index]
            for side, bound in enumerate(geometry.outline(view, scene.geoms[index])):
                bounds[side], old[side] = bound, bounds[side]


@v.compiled
def _sort_out(work: Record, geoms: np.ndarray, camera: View) -> None:
    """Find the one mirror, and list the transparent geoms from the nearest to the farthest."""
    work.blended_count, work.mirror, blended = 0, NONE, work.blended
    for index in range(len(geoms)):
        geom = geoms[index]
        geom.transparent = geom.rgba[3] < _OPAQUE or tiles.side_seen(geom, camera) < 0
        if geom.transparent:
            offset = v.subtract(v.vector(geom.pos), camera.eye)
            distance = np.sqrt(v.dot(offset, offset)) - geometry.bounding_radius(geom)
            geom.camdist, place = v.INFINITY if geom.type == PLANE else distance, work.blended_count
            while place and geoms[blended[place - 1]].camdist > geom.camdist:
                blended[place], place = blended[place - 1], place - 1
            blended[place] = index
            work.blended_count += 1
        elif work.mirror == NONE and geom.type == PLANE and geom.reflectance > 0:
            work.mirror = index
