"""A fragment's colour as MuJoCo's fixed-function OpenGL computes it: lights, shadows, texture."""

from typing import NamedTuple

import mujoco
import numpy as np

from drqv2_torchrl.raycast import geometry, surfaces, textures
from drqv2_torchrl.raycast import vectors as v
from drqv2_torchrl.raycast.geometry import PLANE, View
from drqv2_torchrl.raycast.vectors import HALF, ONE, ZERO, Number, Record, Vector, f32, i32

SPOT = int(mujoco.mjtLightType.mjLIGHT_SPOT)
LIGHTS = (SPOT, int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL))
MOST_LIGHTS = 8  # as in OpenGL
_DECOR = int(mujoco.mjtCatBit.mjCAT_DECOR)
_AMBIENT_WITHOUT_LIGHTS = f32(0.3)
_SHADOW_BIAS = f32(0.999)
_FIXED_POINT = f32(2**20)


class Scene(NamedTuple):
    geoms: np.ndarray
    lights: np.ndarray
    textures: np.ndarray
    texels: np.ndarray
    views: np.ndarray
    """One for each light, then the camera's and its mirror image's."""
    outlines: np.ndarray
    """Of each geom in each of those views."""


@v.compiled
def light_view(light: Record, clip: Number, scale: Number, near: Number) -> View:
    """What its shadow map would cover."""
    direction = v.vector(light.dir)
    up = v.cross(direction, (-ONE, ZERO, ZERO))
    if v.dot(up, up) <= f32(0.01):
        up = v.cross(direction, (ZERO, ONE, ZERO))
    is_spot = light.type == SPOT
    half_width = f32(np.tan(np.radians(min(light.cutoff * scale, 80.0)))) if is_spot else clip
    return geometry.look(v.vector(light.pos), direction, up, half_width, not is_spot, near)


@v.compiled
def shade(
    work: Record, count: int, scene: Scene, index: int, view: View, tint: Number, shadows: bool
) -> None:
    """From the places and depths of one geom's fragments to their colours."""
    fragments, geom = work.fragments, scene.geoms[index]
    is_plane, paint, used = geom.type == PLANE, v.scale(v.vector(geom.rgba), tint), count
    if is_plane:
        used = surfaces.place_on_plane(work, count, geom, view)
    else:
        surfaces.place_on_solid(work, count, geom, view)
    for i in v.each(count):
        v.store(fragments.colour, i, v.BLACK)

    # Each light with a shadow has a pass of its own, and so is clamped by itself.
    glow = geom.emission + (ZERO if len(scene.lights) else _AMBIENT_WITHOUT_LIGHTS)
    for turn in range(-1, len(scene.lights)):
        if turn >= 0 and not (shadows and scene.lights[turn].castshadow):
            continue
        for second in range(1 if is_plane else 2):
            vertices = work.second_vertices if second else work.vertices
            _start_pass(vertices, used, view, v.scale(paint, glow), turn < 0)
            for number in range(len(scene.lights)):
                light = scene.lights[number]
                if turn == (number if shadows and light.castshadow else -1):
                    _add_light(vertices, used, light, geom, paint)
        surfaces.interpolate(work, count, is_plane)
        for i in v.each(count):
            fragments.lit[i] = ONE
        if turn >= 0:
            _find_shadows(work, count, scene, index, turn)
        for i in v.each(count):
            added, lit = v.saturate(v.load(fragments.added, i)), fragments.lit[i]
            v.store(fragments.colour, i, v.along(v.load(fragments.colour, i), added, lit))

    if geom.texid >= 0:
        texture = scene.textures[geom.texid]
        if is_plane:
            surfaces.map_plane(work, count, geom, texture, view)
        else:
            surfaces.map_solid(work, count, geom, texture, view)
        textures.look_up(work.lookups, count, texture, scene.texels)
        for i in v.each(count):
            colour = v.multiply(v.load(fragments.colour, i), v.load(work.lookups.colour, i))
            v.store(fragments.colour, i, colour)


@v.compiled
def _start_pass(vertices: Record, count: int, view: View, glow: Vector, is_first: bool) -> None:
    for i in v.each(count):
        v.store(vertices.colour, i, glow if is_first else v.BLACK)
        if is_first:
            v.store(vertices.to_eye, i, v.unit(v.subtract(view.eye, v.load(vertices.point, i))))


@v.compiled
def _add_light(vertices: Record, count: int, light: Record, geom: Record, paint: Vector) -> None:
    """Blinn-Phong with a local viewer."""
    ambient = v.multiply(v.vector(light.ambient), paint)
    diffuse = v.multiply(v.vector(light.diffuse), paint)
    specular = v.scale(v.vector(light.specular), geom.specular)
    position, backwards = v.vector(light.pos), v.scale(v.unit(v.vector(light.dir)), -ONE)
    shininess, focus = i32(geom.shininess * f32(128) + HALF), i32(light.exponent + HALF)
    is_spot, edge = light.type == SPOT, f32(np.cos(np.radians(light.cutoff)))
    constant, linear, quadratic = v.vector(light.attenuation)
    for i in v.each(count):
        to_light, strength, normal = backwards, ONE, v.load(vertices.normal, i)
        if is_spot:
            to_light = v.subtract(position, v.load(vertices.point, i))
            distance = np.sqrt(v.dot(to_light, to_light))
            to_light = v.scale(to_light, ONE / distance)
            aim = v.dot(to_light, backwards)
            strength = _power(aim, focus) / (constant + distance * (linear + distance * quadratic))
            strength = strength if aim >= edge else ZERO
        facing = v.larger(v.dot(normal, to_light), ZERO)
        halfway = v.unit(v.add(to_light, v.load(vertices.to_eye, i)))
        gloss = _power(v.dot(normal, halfway), shininess) if facing > ZERO else ZERO
        added = v.along(v.along(ambient, diffuse, facing), specular, gloss)
        colour = v.along(v.load(vertices.colour, i), added, strength)
        v.store(vertices.colour, i, v.saturate(colour))


@v.inlined
def _power(base: Number, exponent: int) -> Number:
    """By squaring, for OpenGL's exponents up to 128. Unlike `**`, it vectorises."""
    result = ONE
    for bit in range(8):
        base = base if base > f32(1e-9) else ZERO  # Subnormal numbers would be very slow.
        result = result * base if exponent >> bit & 1 else result
        base = base * base
    return result


@v.compiled
def _find_shadows(work: Record, count: int, scene: Scene, own: int, light: int) -> None:
    """Set `lit` to 0 for the fragments that have a geom between them and the light."""
    fragments, rays, view = work.fragments, work.light_rays, geometry.read_view(scene.views[light])
    left = bottom = i32(_FIXED_POINT)  # The least of many integers vectorises; of floats, not.
    right = top = i32(-_FIXED_POINT)
    for i in v.each(count):
        x, y, depth = geometry.project(view, v.load(fragments.point, i))
        fragments.reach[i] = depth * _SHADOW_BIAS if (abs(x) < ONE) & (abs(y) < ONE) else ZERO
        rays.x[i], rays.y[i] = x, y = v.clamp(x, -ONE, ONE), v.clamp(y, -ONE, ONE)
        column, row = i32(x * _FIXED_POINT), i32(y * _FIXED_POINT)
        left, right = v.smaller(left, column), v.larger(right, column)
        bottom, top = v.smaller(bottom, row), v.larger(top, row)
    unit = ONE / _FIXED_POINT
    region = (
        f32(left - 1) * unit,
        f32(right + 1) * unit,
        f32(bottom - 1) * unit,
        f32(top + 1) * unit,
    )
    geometry.widen(work.regions[light], region)
    outlines, is_aimed = scene.outlines[light], False
    for index in range(len(scene.geoms)):
        # Every shape is convex, so none shades itself.
        if not geometry.overlaps(outlines[index], region) or index == own:
            continue
        geom = scene.geoms[index]
        if geom.castshadow and geom.category != _DECOR:
            if not is_aimed:
                geometry.aim(rays, count, view)
                is_aimed = True
            geometry.cast(rays, count, geom, ZERO)
            for i in v.each(count):
                is_shaded = (rays.hit[i] > view.near) & (rays.hit[i] < fragments.reach[i])
                fragments.lit[i] = ZERO if is_shaded else fragments.lit[i]
