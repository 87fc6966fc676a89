"""The versions and hardware that a run starts on."""

import platform
from importlib import metadata
from typing import Any

import torch

from drqv2_torchrl.hardware.cores import usable_cores
from drqv2_torchrl.hardware.device import Compute
from drqv2_torchrl.version import __version__

_PACKAGES = ("torch", "torchrl", "tensordict", "dm_control", "mujoco", "numpy")


def provenance(compute: Compute, renderer: str | None) -> dict[str, Any]:
    return {
        "versions": {
            "drqv2-torchrl": __version__,
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in _PACKAGES},
        },
        "hardware": {
            "platform": platform.platform(),
            "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
            "cores": usable_cores(),
            "gpu": torch.cuda.get_device_name(compute.device) if compute.on_gpu else None,
        },
        "device": str(compute.device),
        "precision": compute.precision,
        "renderer": renderer,
    }
