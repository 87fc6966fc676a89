"""dm_control's suite and its `reach_duplo`. Import this only after choosing a renderer."""

import logging
import math
import re
import warnings
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from dm_control import suite
from dm_control.mujoco import Camera
from dm_control.rl.control import PhysicsError
from torchrl.envs import DMControlEnv

from drqv2_torchrl.config.schema import Config, Perturbation
from drqv2_torchrl.config.tasks import canonical_task
from drqv2_torchrl.envs.source import FrameSource, Outcome
from drqv2_torchrl.envs.visuals import Perturber, set_quality
from drqv2_torchrl.errors import UserError, nearest_names

SUITE_TASKS = {
    canonical_task(f"{domain}_{task}"): (domain, task) for domain, task in suite.ALL_TASKS
}
_REACH_DUPLO = "reach_duplo"


class ControlSuite(FrameSource, DMControlEnv):
    """TorchRL's environment with what it lacks: scaled actions, divergence and `reach_duplo`."""

    def __init__(self, config: Config, perturb: Sequence[Perturbation] = ()) -> None:
        self._config, self._quality = config, config.render
        self._camera_id: int | str
        if config.env == _REACH_DUPLO:
            super().__init__("manipulation", _REACH_DUPLO, random=config.seed % 2**32)
            self._random, self._camera_id = self._env.random_state, "front_close"
            limit = self._env._time_limit / self._env.control_timestep()
        else:
            super().__init__(*_domain_and_task(config.env), random=config.seed % 2**32)
            self._random = self._env.task.random
            self._camera_id = 2 if config.env.startswith("quadruped") else 0
            limit = self._env._step_limit
            if config.obs == "pixels":
                self._env.task.get_observation = lambda physics: {}  # up to a third of a frame

        model = self._env.physics.model.ptr
        set_quality(model, self._quality)
        self._perturber = Perturber(model, perturb) if perturb else None
        self._cameras: dict[int, Camera] = {}
        self._caster = None
        if config.renders and config.casts_rays:
            from drqv2_torchrl.raycast import RayCaster  # Numba is slow to import.

            self._caster = RayCaster(model, model.camera(self._camera_id).id)
        self._observation: dict[str, np.ndarray] = {}

        spec = self._env.action_spec()
        unlimited = spec.maximum >= mujoco.mjMAXVAL
        low, high = np.where(unlimited, -1.0, spec.minimum), np.where(unlimited, 1.0, spec.maximum)
        self.describe(config, low, high, round(limit) if math.isfinite(limit) else None)

    def start(self, seed: int | None) -> None:
        if seed is not None:
            self._random.seed(seed)
        # reach_duplo compiles a new model for each episode.
        self._cameras.clear()
        self._observation.update(self._env.reset().observation)
        physics = self._env.physics
        set_quality(physics.model.ptr, self._quality)
        if self._perturber:
            self._perturber.apply(physics.model.ptr, physics.data.ptr, seed)

    def play(self, action: np.ndarray) -> Outcome:
        try:
            result = self._env.step(action)
        except PhysicsError:
            return Outcome(0.0, terminated=False, truncated=True, diverged=True)
        self._observation.update(result.observation)
        terminated = result.last() and result.discount == 0
        return Outcome(result.reward, terminated, result.last() and not terminated)

    def state(self) -> np.ndarray:
        return np.concatenate([np.ravel(part) for part in self._observation.values()])

    def draw(self, size: int) -> np.ndarray:
        if self._caster:
            return self._caster.draw(self._env.physics.data.ptr, size)
        # physics.render() would build and free a scene for every image.
        if size not in self._cameras:
            self._cameras[size] = Camera(self._env.physics, size, size, self._camera_id)
        return self._cameras[size].render()

    def release(self) -> None:
        self._cameras.clear()
        self._env.physics.free()

    def _check_kwargs(self, kwargs: dict) -> None:
        """The task's name is checked before, with a better message."""

    def _build_env(self, env_name: str, task_name: str, **kwargs: Any) -> Any:
        if task_name != _REACH_DUPLO:
            # Warnings about the suite's own model files are nothing that a user can act on.
            logging.getLogger("absl").addFilter(_is_not_deprecation)
            return super()._build_env(env_name, task_name, **kwargs)
        self.env_name, self.task_name = env_name, task_name
        return _load_reach_duplo(self._config)

    def _make_specs(self, env: Any) -> None:
        """`describe` sets them."""


def _domain_and_task(name: str) -> tuple[str, str]:
    if name not in SUITE_TASKS:
        hint = nearest_names(name, [*SUITE_TASKS, _REACH_DUPLO])
        if re.search(r"_v\d+$", name):
            hint = "A Gymnasium id is written as env=gym:Pendulum-v1."
        raise UserError(f"env={name} is not a task of the suite. {hint}")
    return SUITE_TASKS[name]


def _is_not_deprecation(record: logging.LogRecord) -> bool:
    return "is deprecated" not in record.getMessage()


def _load_reach_duplo(config: Config) -> Any:
    with warnings.catch_warnings():  # importing composer turns every DeprecationWarning on
        from dm_control import manipulation
    env = manipulation.load(
        "reach_duplo_vision" if config.obs == "pixels" else "reach_duplo_features",
        seed=config.seed % 2**32,
    )
    if config.obs == "pixels":
        # Its own camera would render on every frame of a repeat.
        for observable in env.task.observables.values():
            observable.enabled = False
    return env
