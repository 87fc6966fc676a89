"""What the ray caster cannot draw. A model with any of it is refused, so nothing is left out."""

from collections.abc import Iterator

import mujoco

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.raycast.geometry import BOX, CAPSULE, PLANE, SHAPES
from drqv2_torchrl.raycast.shading import LIGHTS, MOST_LIGHTS
from drqv2_torchrl.raycast.textures import FLAT

_NAMED_AT_MOST = 3
_SHAPE_NAMES = {"HFIELD": "height field", "SDF": "distance field"}


def check_drawable(model: mujoco.MjModel, camera: int, options: mujoco.MjvOption) -> None:
    if found := [*_shapes(model, options), *_others(model, camera)]:
        more = f" and {len(found) - _NAMED_AT_MOST} more" * (len(found) > _NAMED_AT_MOST)
        raise UserError(
            f"render=raycast cannot draw {', '.join(found[:_NAMED_AT_MOST])}{more}. "
            "Use render=exact, which needs OpenGL."
        )


def _shapes(model: mujoco.MjModel, options: mujoco.MjvOption) -> Iterator[str]:
    for kind, count in (("geom", model.ngeom), ("site", model.nsite), ("tendon", model.ntendon)):
        shown = getattr(options, f"{kind}group")
        groups, materials = getattr(model, f"{kind}_group"), getattr(model, f"{kind}_matid")
        for number in range(count):
            part = getattr(model, kind)(number)
            shape = CAPSULE if kind == "tendon" else part.type[0]
            if shown[min(max(groups[number], 0), len(shown) - 1)]:
                is_infinite = shape == PLANE and part.size[:2].min() <= 0
                what = "infinite plane" if is_infinite else _fault(model, shape, materials[number])
                if what:
                    yield f"the {what} {part.name or f'{kind} {number}'!r}"


def _fault(model: mujoco.MjModel, shape: int, material: int) -> str | None:
    name = mujoco.mjtGeom(shape).name.removeprefix("mjGEOM_")
    name = _SHAPE_NAMES.get(name, name.lower())
    if shape not in SHAPES:
        return name
    if material < 0:
        return None
    if shape == BOX and model.mat_reflectance[material] > 0:
        return "reflective box"
    texture = model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]
    if texture >= 0 and (model.tex_type[texture] == FLAT) != (shape == PLANE):
        return f"{'cube' if shape == PLANE else '2D'} texture on the {name}"
    return None


def _others(model: mujoco.MjModel, camera: int) -> Iterator[str]:
    yield from ["a skin"] * model.nskin + ["a flex"] * model.nflex
    for number in range(model.ntex):
        is_srgb = model.tex_colorspace[number] == int(mujoco.mjtColorSpace.mjCOLORSPACE_SRGB)
        if model.tex_nchannel[number] != 3 or (is_srgb and model.tex_type[number] == FLAT):
            yield f"the texture {model.texture(number).name!r}, which is not linear RGB"
    if model.nlight + bool(model.vis.headlight.active) > MOST_LIGHTS:
        yield f"more than {MOST_LIGHTS} lights"
    if not set(model.light_type) <= set(LIGHTS):
        yield "a light that is neither a spot nor directional"
    if model.cam_sensorsize[camera].any() or model.cam_projection[camera] > 1:
        yield f"through the lens of the camera {model.camera(camera).name!r}"
