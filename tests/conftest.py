import importlib
import os

import pytest

# Tests run side by side, where threads that wait for each other would slow all of them.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["WANDB_MODE"] = "offline"


@pytest.fixture(scope="session", autouse=True)
def dm_control_with_opengl():
    """It keeps the back end of its first import, which a run that casts rays would turn off."""
    from drqv2_torchrl.envs import opengl

    opengl.prepare_import(needs_renderer=True)
    importlib.import_module("dm_control.mujoco")


@pytest.fixture(autouse=True)
def back_end_restored(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", os.environ["MUJOCO_GL"])
