"""The command of the checkout on the path, with a simulator that does no physics and draws nothing.

With random actions and no updates, all that is left is the loop's own work.
"""

import itertools
import os
import runpy

import dm_env
import numpy as np

EPISODE_FRAMES = 1000

if __name__ == "__main__":
    os.environ.setdefault("MUJOCO_GL", "egl")
    from dm_control.mujoco import Camera
    from dm_control.rl.control import Environment

    frames = itertools.cycle(
        [dm_env.transition(0.5, {})] * (EPISODE_FRAMES - 1) + [dm_env.truncation(0.5, {})]
    )
    image = np.zeros((84, 84, 3), np.uint8)
    Environment.step = lambda self, action: next(frames)
    Camera.render = lambda self, **_: image
    runpy.run_module("drqv2_torchrl", run_name="__main__")
