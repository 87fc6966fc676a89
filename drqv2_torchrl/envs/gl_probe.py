"""Try the OpenGL back end that the environment variables name, and print what it is.

Run as a script in a process of its own: PyOpenGL binds to one back end for good on import, and
a broken driver may crash.
"""

import ctypes
import json
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

EGL_DEVICE = "MUJOCO_EGL_DEVICE_ID"
CHOSEN_EGL_DEVICE = "DRQV2_EGL_DEVICE_ID"  # tells our own choice from one that the user made

_EGL_EXTENSIONS, _EGL_CUDA_DEVICE_NV = 0x3055, 0x323A
_MOST_DEVICES = 64


class EglDevice(NamedTuple):
    extensions: str
    cuda_number: int | None = None


def choose_device(devices: Sequence[EglDevice], cuda_index: int) -> int | None:
    """EGL's index of that CUDA device, or None where no card can be another job's.

    The two count the cards in their own orders, and EGL also lists those that CUDA hides.
    """
    cards = [i for i, device in enumerate(devices) if "EGL_NV_device_cuda" in device.extensions]
    if not cards:
        return None
    numbers = {str(d.cuda_number): i for i, d in enumerate(devices) if d.cuda_number is not None}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    wanted = str(cuda_index)
    if visible is not None and len(numbers) > len(names := visible.replace(",", " ").split()):
        # This driver numbers the hidden cards too, so its numbers are those of the variable.
        wanted = names[cuda_index] if cuda_index < len(names) else ""
    if wanted in numbers:
        return numbers[wanted]
    if len(cards) == 1 and visible in (None, "0"):
        return cards[0]
    for index, device in enumerate(devices):
        if "EGL_MESA_device_software" in device.extensions:
            return index
    raise LookupError(f"none of EGL's {len(cards)} cards is CUDA device {cuda_index}")


def pin_mujoco_to_chosen_device() -> None:
    """dm_control reads `EGL_DEVICE` as EGL's index, but mujoco and so Gymnasium as CUDA's."""
    index = os.environ.get(CHOSEN_EGL_DEVICE)
    if index is None or os.environ.get("MUJOCO_GL") != "egl":
        return
    from mujoco import egl

    if egl.EGL_DISPLAY is None:
        device = egl.EGL.eglQueryDevicesEXT(_MOST_DEVICES)[int(index)]
        display = egl.EGL.eglGetPlatformDisplayEXT(egl.EGL.EGL_PLATFORM_DEVICE_EXT, device, None)
        egl.EGL.eglInitialize(display, None, None)
        egl.EGL_DISPLAY = display


def egl_devices() -> list[EglDevice]:
    egl = ctypes.CDLL("libEGL.so.1")
    egl.eglGetProcAddress.restype = ctypes.c_void_p
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    list_devices = ctypes.CFUNCTYPE(integer, integer, pointer, pointer)(
        egl.eglGetProcAddress(b"eglQueryDevicesEXT")
    )
    read_text = ctypes.CFUNCTYPE(ctypes.c_char_p, pointer, integer)(
        egl.eglGetProcAddress(b"eglQueryDeviceStringEXT")
    )
    read_attribute = ctypes.CFUNCTYPE(integer, pointer, integer, pointer)(
        egl.eglGetProcAddress(b"eglQueryDeviceAttribEXT")
    )
    handles, count, value = (pointer * _MOST_DEVICES)(), integer(), ctypes.c_ssize_t()
    list_devices(len(handles), handles, ctypes.byref(count))
    devices = []
    for handle in handles[: count.value]:
        is_cuda = read_attribute(handle, _EGL_CUDA_DEVICE_NV, ctypes.byref(value))
        extensions = (read_text(handle, _EGL_EXTENSIONS) or b"").decode()
        devices.append(EglDevice(extensions, value.value if is_cuda else None))
    egl.eglGetError()  # Otherwise a refused query would fail PyOpenGL's next call.
    return devices


def main(cuda_index: int) -> None:
    variables = {}
    if os.environ["MUJOCO_GL"] == "egl" and EGL_DEVICE not in os.environ:
        device = choose_device(egl_devices(), cuda_index)
        if device is not None:
            variables = dict.fromkeys((EGL_DEVICE, CHOSEN_EGL_DEVICE), str(device))
    os.environ.update(variables)
    pin_mujoco_to_chosen_device()

    import mujoco

    context = mujoco.GLContext(8, 8)
    context.make_current()
    mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 50).free()

    from OpenGL import GL

    renderer = GL.glGetString(GL.GL_RENDERER).decode()
    print(json.dumps({"renderer": renderer, "variables": variables}))
    context.free()


if __name__ == "__main__":
    main(int(sys.argv[1]))
