"""`render=raycast`: MuJoCo's scenes as its OpenGL renderer draws them, on one core without it."""

import ctypes
import functools
import hashlib
import sys
from pathlib import Path
from typing import Any

import llvmlite.binding
import mujoco
import numba
import numpy as np
from mujoco.introspect.ast_nodes import ArrayType
from mujoco.introspect.structs import STRUCTS

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.raycast import drawing, textures, vectors
from drqv2_torchrl.raycast.limits import check_drawable
from drqv2_torchrl.system.terminal import say

_C_TYPES = {"int": np.int32, "float": np.float32, "mjtByte": np.uint8, "char": np.uint8}
_SKYBOX = int(mujoco.mjtTexture.mjTEXTURE_SKYBOX)
_EVERYTHING = int(mujoco.mjtCatBit.mjCAT_ALL)


class RayCaster:
    """One camera of a model, whose colours, lights and poses may change but not its textures."""

    def __init__(self, model: mujoco.MjModel, camera: int) -> None:
        self._options, self._camera = mujoco.MjvOption(), mujoco.MjvCamera()
        self._options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False  # as in dm_control
        check_drawable(model, camera, self._options)
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera
        self._model, self._scene = model, mujoco.MjvScene(model, drawing.MOST_GEOMS)
        self._geoms = _as_records(self._scene.geoms, "mjvGeom")
        self._lights = _as_records(self._scene.lights, "mjvLight")
        self._eyes = _as_records(self._scene.camera, "mjvGLCamera")
        self._textures = textures.read_textures(model)
        self._canvases: dict[int, drawing.Canvas] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy needs a scene of its own, since copied records would no longer be the scene's."""
        return RayCaster, (self._model, self._camera.fixedcamid)

    def draw(self, data: mujoco.MjData, size: int) -> np.ndarray:
        """A uint8 image shaped `[size, size, 3]`."""
        model, scene = data.model, self._scene
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, _EVERYTHING, scene)
        if scene.ngeom == drawing.MOST_GEOMS:
            raise UserError(f"render=raycast draws fewer than {drawing.MOST_GEOMS} shapes")
        parts = self._geoms, self._lights, self._eyes
        if size not in self._canvases:
            record_bytes = max(part.itemsize for part in parts)
            self._canvases[size] = canvas = drawing.blank_canvas(size, record_bytes)
            canvas.work["sky"] = next(iter(np.flatnonzero(model.tex_type == _SKYBOX)), drawing.NONE)
            canvas.work["shadows"] = model.vis.quality.shadowsize > 0
            canvas.work["shadow_clip"] = model.stat.extent * model.vis.map.shadowclip
            canvas.work["shadow_scale"] = model.vis.map.shadowscale
        canvas = self._canvases[size]
        _kernel()(*canvas, *parts, scene.ngeom, scene.nlight, *self._textures)
        return canvas.image.copy()


def _as_records(structs: Any, name: str) -> np.ndarray:
    """MuJoCo's own array of structs, which Python would otherwise read a field at a time."""
    declared: Any = STRUCTS[name].fields
    fields = [
        (field.name, _C_TYPES[str(field.type.inner_type)], field.type.extents)
        if isinstance(field.type, ArrayType)
        else (field.name, _C_TYPES[str(field.type)], ())
        for field in declared
    ]
    dtype: Any = np.dtype(fields, align=True)
    start = structs[0].pos.ctypes.data - dtype.fields["pos"][1]
    memory = (ctypes.c_byte * (len(structs) * dtype.itemsize)).from_address(start)
    return np.frombuffer(memory, dtype)


@functools.cache
def _kernel() -> Any:
    # Numba's cache watches only the outermost function's file, and two kinds of machine that fill
    # it at once can mix up their entries. A name of its own for each build rules out both.
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    machine = (
        llvmlite.binding.get_host_cpu_name(),
        llvmlite.binding.get_host_cpu_features().flatten(),
    )
    build = sources, machine, numba.__version__, mujoco.__version__
    name = drawing.draw.__qualname__ = hashlib.sha256(repr(build).encode()).hexdigest()[:16]
    try:
        kernel = numba.njit(cache=True, **vectors.OPTIONS)(drawing.draw)
    except RuntimeError:
        raise UserError("render=raycast needs a writable folder; set NUMBA_CACHE_DIR") from None
    if not any(Path(kernel.stats.cache_path).glob(f"*{name}*.nbc")):
        say("Compiling the ray caster, which takes up to half a minute, once.", sys.stderr)
    return kernel
