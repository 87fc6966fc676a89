"""Meta-World from its cameras and the arm's own state. docs/environments.md has the command."""

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformObservation


def make(task="reach-v3", size=64):
    options = {"render_mode": "rgb_array", "width": size, "height": size}
    env = gymnasium.make(
        "metaworld:Meta-World/MT1", env_name=task, seed=0, disable_env_checker=True, **options
    )
    env.unwrapped.model.light_castshadow[:] = False  # They take most of a software render.
    # The numbers after the hand's position and the gripper's opening give away the goal.
    arm = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    return TransformObservation(env, lambda observation: observation[:4], arm)
