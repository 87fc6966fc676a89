"""A GPU that is there but cannot be used is an error. The driver and PyTorch's view are mocked."""

import os

import pytest
import torch

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.system.device import choose_compute

CUDA_13_KERNELS = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CU126 = "+cu126 --index-url https://download.pytorch.org/whl/cu126"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def set_up(driver="580.65", capability=(8, 0), cuda="13.0", status=0, **variables):
        answers = f"*driver*) echo {driver};; *) echo {'.'.join(map(str, capability))};;"
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\ncase $1 in {answers} esac\nexit {status}")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path), **variables})
        is_seen = bool(cuda) and not status and variables.get("CUDA_VISIBLE_DEVICES") != ""
        monkeypatch.setattr(torch.version, "cuda", cuda)
        for name, answer in {
            "is_available": is_seen and driver >= "580",
            "device_count": int(is_seen),
            "get_device_capability": capability,
            "get_device_name": "Some Card",
            "get_arch_list": CUDA_13_KERNELS,
        }.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return set_up


@pytest.mark.parametrize("device", ["auto", "cuda"])
@pytest.mark.parametrize(
    ("facts", "cause", "cure"),
    [
        ({"driver": "535.10"}, "CUDA 13.0 needs driver 580, not 535.10", CU126),
        ({"driver": "470.82"}, "not 470.82", "Update the driver to 525"),
        ({"driver": "570.12", "capability": (12, 0)}, "not 570.12", "whl/cu130"),
        ({"capability": (7, 0)}, "no kernels for the Some Card (compute capability 7.0)", CU126),
        ({"cuda": None}, "built without CUDA", CU126),
        ({"status": 18}, "do not match the loaded driver", "Reboot"),
        ({"status": 9, "SLURM_JOB_GPUS": "2"}, "Slurm gave this job one", "--nv"),
    ],
)
def test_the_error_names_the_cause_and_the_cure(machine, device, facts, cause, cure):
    machine(**facts)
    with pytest.raises(UserError) as error:
        choose_compute(device)
    first, second = str(error.value).splitlines()
    assert cause in first and cure in second and "device=cpu" in second
    assert not choose_compute("cpu").on_gpu


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (12, 1), (13, 0)])
def test_a_card_with_kernels_is_chosen(machine, capability):
    machine(capability=capability)
    assert choose_compute().on_gpu


@pytest.mark.parametrize("facts", [{"status": 6}, {"driver": "535", "CUDA_VISIBLE_DEVICES": ""}])
def test_without_a_visible_card_the_cpu_is_chosen(machine, facts):
    machine(**facts)
    assert not choose_compute().on_gpu
