"""A fresh process finds a renderer by itself, or says what to install."""

import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from drqv2_torchrl.envs import opengl
from drqv2_torchrl.envs.gl_probe import EglDevice, choose_device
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
CHOICES = ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM")
CHOICES += ("MUJOCO_EGL_DEVICE_ID", "DRQV2_EGL_DEVICE_ID", "CUDA_VISIBLE_DEVICES")


@pytest.fixture(autouse=True)
def headless(monkeypatch):
    environment = {name: value for name, value in os.environ.items() if name not in CHOICES}
    monkeypatch.setattr(os, "environ", environment)
    # Other tests' choice stays in the cache.
    monkeypatch.setattr(opengl, "select_renderer", opengl.select_renderer.__wrapped__)


def backend_after(imports="", script=RENDER):
    result = subprocess.run(
        [sys.executable, "-c", imports + script],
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
        opengl.select_renderer()


def test_without_any_back_end_pixels_get_one_message_and_states_go_on(monkeypatch):
    monkeypatch.setattr(opengl, "_probe", lambda *arguments: None)
    with pytest.raises(
        UserError, match=r"no OpenGL back end works.*\n.*apt install.*conda install"
    ):
        opengl.prepare_import(needs_renderer=True)
    opengl.prepare_import(needs_renderer=False)
    assert os.environ["MUJOCO_GL"] == "off"


def test_a_broken_back_end_gives_way_to_the_next(monkeypatch):
    def probe(variables, cuda_index):
        return {"renderer": "soft", "variables": {}} if variables["MUJOCO_GL"] == "osmesa" else None

    monkeypatch.setattr(opengl, "_probe", probe)
    assert opengl.select_renderer() == "soft through osmesa"
    assert os.environ["MUJOCO_GL"] == "osmesa"


def test_nvidias_driver_comes_first_and_renders_on_the_training_card(monkeypatch, tmp_path):
    vendor = tmp_path / "glvnd/egl_vendor.d/10_nvidia.json"
    vendor.parent.mkdir(parents=True)
    vendor.touch()
    for name in [name for name in os.environ if name.startswith("__EGL_VENDOR")]:
        del os.environ[name]
    monkeypatch.setattr(opengl, "_EGL_VENDOR_FOLDERS", [tmp_path])
    monkeypatch.setattr(
        opengl,
        "_probe",
        lambda _, card: {"renderer": "", "variables": {"MUJOCO_EGL_DEVICE_ID": str(card)}},
    )
    opengl.select_renderer(2)
    assert os.environ["__EGL_VENDOR_LIBRARY_FILENAMES"] == str(vendor)
    assert os.environ["MUJOCO_EGL_DEVICE_ID"] == "2"


def cards(*cuda_numbers):
    software = EglDevice("EGL_MESA_device_software")
    return [*(EglDevice("EGL_NV_device_cuda", number) for number in cuda_numbers), software]


@pytest.mark.parametrize(
    ("devices", "visible", "cuda_index", "chosen"),
    [
        (cards(2, 0, 1), None, 1, 2),
        (cards(None, 1, 0), "1,0", 0, 2),  # The driver numbers the visible cards as CUDA does.
        (cards(2, 0, 1), "2", 0, 0),  # It numbers all of them.
        (cards(None), None, 0, 0),
        (cards(None, None), "MIG-1f", 0, 2),
        (cards(0), "", 0, 1),
        (cards(), None, 0, None),
    ],
)
def test_rendering_lands_on_the_runs_own_card_or_on_none(devices, visible, cuda_index, chosen):
    os.environ.update({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    assert choose_device(devices, cuda_index) == chosen


def test_without_a_match_or_a_software_device_egl_gives_way():
    with pytest.raises(LookupError):
        choose_device(cards(None, None)[:-1], 0)


def test_a_card_chosen_for_another_run_is_not_taken_for_the_users_choice(monkeypatch):
    os.environ.update(MUJOCO_EGL_DEVICE_ID="3", DRQV2_EGL_DEVICE_ID="3")
    monkeypatch.setattr(opengl, "_probe", lambda *_: {"renderer": "", "variables": {}})
    opengl.select_renderer()
    assert "MUJOCO_EGL_DEVICE_ID" not in os.environ


# EGL's device 1 is the only real one. By CUDA's numbers, which mujoco goes by, it is device 0.
TWO_CARDS = """
from mujoco import egl
real = egl.EGL.eglQueryDevicesEXT()[-1]
egl.EGL.eglQueryDevicesEXT = lambda *_: ["another job's card", real]
egl._get_egl_device_cuda_id = lambda device: 0 if device is real else 1
"""


def test_gymnasium_renders_on_the_device_that_was_chosen_by_egls_index():
    os.environ.update(MUJOCO_GL="egl", MUJOCO_EGL_DEVICE_ID="1", DRQV2_EGL_DEVICE_ID="1")
    script = RENDER.replace("render=plain", "env=gym:InvertedPendulum-v5")
    assert backend_after(TWO_CARDS, script) == "egl"
