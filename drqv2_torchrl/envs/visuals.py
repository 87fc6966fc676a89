"""Changes to how a MuJoCo scene looks. None of them touches its physics."""

from collections.abc import Sequence

import mujoco
import numpy as np

from drqv2_torchrl.config.schema import Perturbation, RenderQuality

_FAST_SHADOW_MAP = 256
_FAST_SLICES, _FAST_STACKS = 12, 6

_COLOR_SHIFT = 0.2
_LIGHT_SCALE = 0.4
_LIGHT_TILT = 0.4
_CAMERA_SHIFT = 0.05  # of the camera's distance from the bodies


def set_quality(model: mujoco.MjModel, quality: RenderQuality) -> None:
    """Takes effect only before the model's first render."""
    if quality in ("exact", "raycast"):
        return
    settings = model.vis.quality
    settings.shadowsize = _FAST_SHADOW_MAP
    settings.numslices, settings.numstacks, settings.numquads = _FAST_SLICES, _FAST_STACKS, 1
    if quality == "plain":
        model.light_castshadow[:] = False
        model.mat_reflectance[:] = 0


class Perturber:
    """Draws new colours, lighting or a camera offset for each episode."""

    _CAMERA_FIELDS = ("cam_pos", "cam_pos0", "cam_poscom0")  # fixed, tracking, tracking the mass
    _LIGHT_FIELDS = ("light_dir", "light_dir0")
    _FIELDS = ("mat_rgba", "geom_rgba", "light_diffuse", *_LIGHT_FIELDS, *_CAMERA_FIELDS)

    def __init__(self, model: mujoco.MjModel, kinds: Sequence[Perturbation]) -> None:
        self._kinds = kinds
        self._originals = {name: getattr(model, name).copy() for name in self._FIELDS}

    def apply(self, model: mujoco.MjModel, data: mujoco.MjData, seed: int | None) -> None:
        for name, original in self._originals.items():
            getattr(model, name)[:] = original
        mujoco.mj_camlight(model, data)
        random = np.random.default_rng(seed)

        def noise(rows: int, size: float | np.ndarray) -> np.ndarray:
            return size * random.uniform(-1, 1, (rows, 3))

        if "colors" in self._kinds:
            # A geom's own colour would hide its material, so only those without one change.
            bare = model.geom_matid < 0
            model.geom_rgba[bare, :3] += noise(bare.sum(), _COLOR_SHIFT)
            model.mat_rgba[:, :3] += noise(model.nmat, _COLOR_SHIFT)
            for colors in (model.geom_rgba, model.mat_rgba):
                np.clip(colors, 0, 1, out=colors)
        if "lighting" in self._kinds:
            model.light_diffuse[:] *= 1 + noise(model.nlight, _LIGHT_SCALE)
            tilt = noise(model.nlight, _LIGHT_TILT)
            for name in self._LIGHT_FIELDS:
                getattr(model, name)[:] += tilt
        if "camera" in self._kinds:
            distance = np.linalg.norm(data.cam_xpos - data.subtree_com[0], axis=1, keepdims=True)
            offset = noise(model.ncam, _CAMERA_SHIFT * distance)
            for name in self._CAMERA_FIELDS:
                getattr(model, name)[:] += offset
        mujoco.mj_camlight(model, data)
