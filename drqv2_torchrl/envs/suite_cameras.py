"""What a dm_control task looks like: its cameras, their renderer, and any visual change."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from dm_control.mujoco import Camera, Physics

from drqv2_torchrl.config.schema import Background, Config, Perturbation
from drqv2_torchrl.envs.backgrounds import Backdrop, hide_floor, paint_sky
from drqv2_torchrl.envs.images import WHITE
from drqv2_torchrl.envs.visuals import Perturber, set_quality
from drqv2_torchrl.errors import UserError


class SuiteCameras:
    """A manipulation task compiles a new model for each episode, so `start` takes it anew."""

    def __init__(
        self,
        config: Config,
        physics: Physics,
        cameras: Sequence[str | int],
        perturb: Sequence[Perturbation],
    ) -> None:
        self._config, self._physics, model = config, physics, physics.model.ptr
        self.ids = [_camera_id(model, camera, config.env) for camera in cameras]
        self._background = next((kind for kind in perturb if isinstance(kind, Background)), None)
        self._backdrop = Backdrop(self._background.folder) if self._background else None
        self._perturber = Perturber(model, perturb) if perturb else None
        self._opengl_cameras: dict[tuple[int, int], Camera] = {}
        self._casters_without_sky = {}
        if self._backdrop:
            paint_sky(model, 0)
            self._casters_without_sky = self._make_casters(model)
        self._set_looks(model)
        self._casters = self._make_casters(model)

    def start(self, physics: Physics, seed: int | None) -> None:
        self._physics = physics
        self._set_looks(physics.model.ptr)
        if self._backdrop:
            self._backdrop.start(seed)
        if self._perturber:
            self._perturber.apply(physics.model.ptr, physics.data.ptr, seed)
        if self._background and not any(map(self._sees_sky, self.ids)):
            cure = "choose another task" if self._background.floor else "add background.floor=true"
            raise UserError(
                f"perturb=background would change nothing, as no camera of {self._config.env} "
                f"sees the sky; {cure}"
            )

    def draw(self, camera: int, size: int, step: int) -> np.ndarray:
        """A moving background follows the episode's `step`."""
        if not self._backdrop:
            return self._draw_scene(camera, size)
        return self._backdrop.behind(*self._under_both_skies(camera, size), step)

    def release(self) -> None:
        """Before the model is replaced or freed."""
        self._opengl_cameras.clear()

    def _set_looks(self, model: mujoco.MjModel) -> None:
        set_quality(model, self._config.render)
        if self._background:
            paint_sky(model, WHITE)
            if self._background.floor:
                hide_floor(model)

    def _make_casters(self, model: mujoco.MjModel) -> dict[int, Any]:
        if not (self._config.renders and self._config.casts_rays):
            return {}
        from drqv2_torchrl.raycast import RayCaster  # Numba is slow to import.

        try:
            return {camera: RayCaster(model, camera) for camera in self.ids}
        except UserError as error:
            raise UserError(f"env={self._config.env}: {error}") from None

    def _sees_sky(self, camera: int) -> bool:
        return not np.array_equal(*self._under_both_skies(camera, self._config.image_size))

    def _under_both_skies(self, camera: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Black, then white."""
        return self._draw_scene(camera, size, sky=False).copy(), self._draw_scene(camera, size)

    def _draw_scene(self, camera: int, size: int, sky: bool = True) -> np.ndarray:
        if self._casters:
            casters = self._casters if sky else self._casters_without_sky
            return casters[camera].draw(self._physics.data.ptr, size)
        # physics.render() would build and free a scene for every image.
        if (camera, size) not in self._opengl_cameras:
            self._opengl_cameras[camera, size] = Camera(self._physics, size, size, camera)
        flags = None if sky else {"skybox": False}
        return self._opengl_cameras[camera, size].render(render_flag_overrides=flags)


def _camera_id(model: mujoco.MjModel, camera: str | int, task: str) -> int:
    names = [model.camera(number).name for number in range(model.ncam)]
    if camera not in (*names, *range(len(names))):
        known = ", ".join(f"{number} ({name})" for number, name in enumerate(names))
        raise UserError(f"env={task} has no camera {camera}; it has {known}")
    return names.index(camera) if isinstance(camera, str) else camera
