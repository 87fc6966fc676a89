"""A fresh process finds a renderer by itself, or says what to install."""

import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from drqv2_torchrl.envs import gl
from drqv2_torchrl.errors import UserError

RENDER = """
import os
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.envs import make_env

env = make_env(load_config(["render=plain"]))
assert env.reset()["pixels"].float().std() > 5
env.close()
print(os.environ["MUJOCO_GL"])
"""
CHOICES = ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "MUJOCO_EGL_DEVICE_ID", "PYOPENGL_PLATFORM")


@pytest.fixture(autouse=True)
def headless(monkeypatch):
    environment = {name: value for name, value in os.environ.items() if name not in CHOICES}
    monkeypatch.setattr(os, "environ", environment)
    # Other tests' choice stays in the cache.
    monkeypatch.setattr(gl, "select_renderer", gl.select_renderer.__wrapped__)


def backend_after(imports=""):
    result = subprocess.run(
        [sys.executable, "-c", imports + RENDER],
        env=os.environ,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    return result.stdout.split()[-1]


def test_it_renders_with_no_display_and_no_variable():
    assert backend_after() in ("egl", "osmesa")


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs OSMesa")
@pytest.mark.parametrize("imports", ["torch, dm_control.suite", "dm_control.suite, torch"])
def test_osmesa_is_honoured_in_both_import_orders(imports):
    os.environ["MUJOCO_GL"] = "osmesa"
    assert backend_after(f"import {imports}") == "osmesa"


def test_a_back_end_that_does_not_work_is_named_and_not_replaced():
    os.environ["MUJOCO_GL"] = "glfw"  # it needs a display
    with pytest.raises(UserError, match="MUJOCO_GL=glfw gives no working OpenGL"):
        gl.select_renderer()


def test_without_any_back_end_pixels_get_one_message_and_states_go_on(monkeypatch):
    monkeypatch.setattr(gl, "_probe", lambda *arguments: None)
    with pytest.raises(
        UserError, match=r"no OpenGL back end works.*\n.*apt install.*conda install"
    ):
        gl.prepare_import(needs_renderer=True)
    gl.prepare_import(needs_renderer=False)
    assert os.environ["MUJOCO_GL"] == "off"


def test_a_broken_back_end_gives_way_to_the_next(monkeypatch):
    def probe(variables, cuda_index):
        return {"renderer": "soft", "variables": {}} if variables["MUJOCO_GL"] == "osmesa" else None

    monkeypatch.setattr(gl, "_probe", probe)
    assert gl.select_renderer() == "soft through osmesa"
    assert os.environ["MUJOCO_GL"] == "osmesa"


def test_nvidias_driver_comes_first_and_renders_on_the_training_card(monkeypatch, tmp_path):
    vendor = tmp_path / "glvnd/egl_vendor.d/10_nvidia.json"
    vendor.parent.mkdir(parents=True)
    vendor.touch()
    for name in [name for name in os.environ if name.startswith("__EGL_VENDOR")]:
        del os.environ[name]
    monkeypatch.setattr(gl, "_EGL_VENDOR_FOLDERS", [tmp_path])
    monkeypatch.setattr(
        gl,
        "_probe",
        lambda _, card: {"renderer": "", "variables": {"MUJOCO_EGL_DEVICE_ID": str(card)}},
    )
    gl.select_renderer(2)
    assert os.environ["__EGL_VENDOR_LIBRARY_FILENAMES"] == str(vendor)
    assert os.environ["MUJOCO_EGL_DEVICE_ID"] == "2"
