"""Triton and Mesa each bring an LLVM, and OSMesa makes Mesa's visible to the whole process."""

import importlib
import importlib.util
import os
import sys


def import_triton_apart_from_osmesa() -> None:
    """TorchRL imports Triton, which would bind to Mesa's LLVM and crash if that came first."""
    if "OpenGL.osmesa" not in sys.modules or not importlib.util.find_spec("triton"):
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        importlib.import_module("triton")
    finally:
        sys.setdlopenflags(flags)
