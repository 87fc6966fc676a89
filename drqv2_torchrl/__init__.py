"""DrQ-v2 and RAD on the DeepMind Control Suite, composed from TorchRL parts."""

import importlib
import importlib.util
import os
import sys
from typing import Any

__version__ = "0.3.0.dev0"


def __getattr__(name: str) -> Any:
    # On demand, since the analysis imports this package and must not import torch.
    if name == "load_policy":
        from drqv2_torchrl.agents import load_policy

        return load_policy
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _import_triton_apart_from_osmesa() -> None:
    """TorchRL imports Triton, which would crash on the LLVM that OSMesa makes visible to all."""
    if "OpenGL.osmesa" not in sys.modules or not importlib.util.find_spec("triton"):
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        importlib.import_module("triton")
    finally:
        sys.setdlopenflags(flags)


_import_triton_apart_from_osmesa()
