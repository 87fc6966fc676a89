"""Try the OpenGL back end that the environment variables name, and print what it is.

Run as a script in a process of its own: PyOpenGL binds to one back end for good on import, and
a broken driver may crash.
"""

import ctypes
import json
import os
import sys

_EGL_CUDA_DEVICE_NV = 0x323A


def egl_device_of(cuda_index: int) -> int | None:
    """EGL's number for a CUDA device; the two count the cards in their own orders."""
    egl = ctypes.CDLL("libEGL.so.1")
    egl.eglGetProcAddress.restype = ctypes.c_void_p
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    list_devices = ctypes.CFUNCTYPE(integer, integer, pointer, pointer)(
        egl.eglGetProcAddress(b"eglQueryDevicesEXT")
    )
    read_attribute = ctypes.CFUNCTYPE(integer, pointer, integer, pointer)(
        egl.eglGetProcAddress(b"eglQueryDeviceAttribEXT")
    )
    devices, count, value = (pointer * 64)(), integer(), ctypes.c_ssize_t()
    list_devices(len(devices), devices, ctypes.byref(count))
    for index in range(count.value):
        is_cuda = read_attribute(devices[index], _EGL_CUDA_DEVICE_NV, ctypes.byref(value))
        if is_cuda and value.value == cuda_index:
            return index
    return None


def main(cuda_index: int) -> None:
    variables = {}
    if os.environ["MUJOCO_GL"] == "egl" and "MUJOCO_EGL_DEVICE_ID" not in os.environ:
        device = egl_device_of(cuda_index)
        if device is not None:
            variables["MUJOCO_EGL_DEVICE_ID"] = str(device)
    os.environ.update(variables)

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
