"""DrQ-v2 and RAD on the DeepMind Control Suite, composed from TorchRL parts."""

from typing import Any

from drqv2_torchrl.hardware.triton_import import import_triton_apart_from_osmesa
from drqv2_torchrl.version import __version__ as __version__

import_triton_apart_from_osmesa()


def __getattr__(name: str) -> Any:
    # On demand, since the analysis imports this package and must not import torch.
    if name == "load_policy":
        from drqv2_torchrl.agents.loading import load_policy

        return load_policy
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
