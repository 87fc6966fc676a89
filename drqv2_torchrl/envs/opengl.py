"""Choose an OpenGL back end that works, before dm_control is imported."""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.tasks import is_external
from drqv2_torchrl.envs.gl_probe import CHOSEN_EGL_DEVICE, EGL_DEVICE
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.system.machine import parse_device

# A conda environment's libEGL looks only at its own Mesa unless pointed at the driver's file.
_EGL_VENDOR_FOLDERS = ("/etc", "/usr/share", "/usr/local/nvidia/share")
_PROBE_SECONDS = 60

_HOW_TO_INSTALL = (
    "Install one: `sudo apt install libegl1 libgl1-mesa-dri libopengl0`, "
    "or without root `conda install -c conda-forge mesalib libegl libopengl`.\n"
    "Or start a new run with render=raycast, which draws most of the suite without OpenGL."
)


@functools.cache
def select_renderer(cuda_index: int = 0) -> str:
    """Set the variables for the best working back end, and describe it.

    Variables that the user set are honoured. With EGL, rendering lands on the given CUDA device.
    """
    chosen = os.environ.pop(CHOSEN_EGL_DEVICE, None)
    if chosen is not None and chosen == os.environ.get(EGL_DEVICE):
        del os.environ[EGL_DEVICE]  # It was chosen for another run.
    for variables in _candidates():
        if found := _probe(variables, cuda_index):
            os.environ.update(variables | found["variables"])
            return f"{found['renderer']} through {variables['MUJOCO_GL']}"
    if requested := os.environ.get("MUJOCO_GL"):
        raise UserError(
            f"MUJOCO_GL={requested} gives no working OpenGL here; unset it to try the others.\n"
            + _HOW_TO_INSTALL
        )
    raise UserError(f"no OpenGL back end works, so nothing can be rendered.\n{_HOW_TO_INSTALL}")


def prepare_import(needs_renderer: bool) -> None:
    """Make sure that importing dm_control will not go looking for a display."""
    if os.environ.get("MUJOCO_GL"):
        return
    try:
        select_renderer()
    except UserError:
        if needs_renderer:
            raise
        os.environ["MUJOCO_GL"] = "off"


def _candidates() -> Iterator[dict[str, str]]:
    default = ["egl", "osmesa", "glfw"] if sys.platform == "linux" else ["glfw"]
    requested = os.environ.get("MUJOCO_GL")
    for backend in [requested] if requested else default:
        if backend == "egl" and not any(name.startswith("__EGL_VENDOR") for name in os.environ):
            for folder in _EGL_VENDOR_FOLDERS:
                for vendor in Path(folder, "glvnd/egl_vendor.d").glob("*nvidia*.json"):
                    yield {"MUJOCO_GL": backend, "__EGL_VENDOR_LIBRARY_FILENAMES": str(vendor)}
        yield {"MUJOCO_GL": backend}


def _probe(variables: dict[str, str], cuda_index: int) -> dict | None:
    script = Path(__file__).with_name("gl_probe.py")
    try:
        result = subprocess.run(
            [sys.executable, "-P", script, str(cuda_index)],
            env=os.environ | variables,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        return None
    return json.loads(result.stdout.splitlines()[-1])


def choose_renderer(config: Config) -> str | None:
    """Render on the card that trains, and describe the renderer if there is one."""
    _, card = parse_device(config.device)
    if not config.renders:
        return None
    if config.casts_rays:
        os.environ["MUJOCO_GL"] = "off"  # The shell may name a back end that this machine lacks.
        return "the ray caster"
    try:
        return select_renderer(card or 0)
    except UserError:
        if is_external(config.env):  # it may draw without OpenGL
            return None
        raise
