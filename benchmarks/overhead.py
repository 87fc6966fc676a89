"""What the package adds to a step of a Gymnasium environment, and to one of a suite task.

Both simulators are hollow: they hand back ready arrays, so only the package's work is left.
"""

from collections.abc import Iterator
from unittest import mock

import dm_env
import gymnasium
import numpy as np
import torch
from dm_control.mujoco import Camera
from gymnasium.spaces import Box, Dict

from benchmarks.timing import Job, Row, compare
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.envs import open_source
from drqv2_torchrl.envs.collecting import Position, StepCollector, TrainingEnv
from drqv2_torchrl.keys import OBSERVATION_KEYS
from drqv2_torchrl.system.device import Compute

IMAGE = np.zeros((84, 84, 3), np.uint8)
STATE = {"position": np.zeros(8), "velocity": np.zeros(9)}  # as the cheetah's


class Hollow(gymnasium.Env):
    action_space = Box(-1, 1, (6,))
    observation_space = Dict(
        image=Box(0, 255, IMAGE.shape, np.uint8),
        **{name: Box(-1, 1, part.shape, np.float64) for name, part in STATE.items()},
    )
    result = ({"image": IMAGE, **STATE}, 0.5, False, False, {"success": False})

    def reset(self, *, seed=None, options=None):
        return self.result[0], {}

    def step(self, action):
        return self.result


def rows(compute: Compute) -> Iterator[Row]:
    with mock.patch.object(Camera, "render", lambda camera, **_: IMAGE):
        for obs in OBSERVATION_KEYS:
            own, suite = (
                _stepper(env, obs) for env in (f"factory:{__name__}.Hollow", "cheetah_run")
            )
            row = compare(f"obs={obs}", own, suite, torch.device("cpu"), rounds=41, calls=250)
            yield row._replace(baseline="a suite task")


def _stepper(env: str, obs: str) -> Job:
    config = load_config([f"env={env}", f"obs={obs}", "episode_frames=1000"])
    source = open_source(config)
    if env == "cheetah_run":
        result = dm_env.transition(0.5, STATE)
        source._env.step, source._env.reset = lambda action: result, lambda: result
    collector = StepCollector(TrainingEnv(config, source, 84, 0, Position()), OBSERVATION_KEYS[obs])

    def step() -> None:
        collector.observe()
        collector.step(torch.rand(1, 6))

    return step
