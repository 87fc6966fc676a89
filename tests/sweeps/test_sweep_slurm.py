"""A job on a Slurm node, signalled as Slurm would."""

import os
import signal
import threading
from types import SimpleNamespace

import pytest
from hydra.core.hydra_config import HydraConfig
from machine import wait_until
from tiny_runs import command, latest_state, rows, tiny

from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.sweeps import launchers
from drqv2_torchrl.sweeps.job import Job


def test_a_pre_empted_job_saves_and_leaves_no_result(tmp_path, monkeypatch):
    job = Job.of("job", tmp_path, load_config(tiny("drqv2", "obs=state", "train.frames=1e8")), [])
    monkeypatch.setattr(HydraConfig, "get", lambda: SimpleNamespace(job=SimpleNamespace(num=0)))
    monkeypatch.setattr(launchers, "_SECONDS_TO_AWAIT_REQUEUE", 0)

    def pre_empt():
        wait_until(lambda: rows(tmp_path))
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=pre_empt, daemon=True).start()
    with pytest.raises(SystemExit):
        launchers.SlurmTask([job], signal_delay_s=60)(None)
    assert job.status == "stopped"
    assert 2 * latest_state(tmp_path)["step"] >= int(rows(tmp_path)[-1]["frame"])


def test_the_submitted_script_asks_for_requeueing_and_hands_srun_its_cpus(tmp_path, monkeypatch):
    for name, script in {"sbatch": f'cp "$1" {tmp_path}/submitted; exit 1', "srun": ""}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    own = ["cpus_per_task=6", "setup=['module load x']", "gpus_per_node=null", "gres=gpu:1"]
    result = command(
        "-m",
        "+hydra.launcher.additional_parameters.nice=5",
        *(f"hydra.launcher.{setting}" for setting in own),
        *("hydra/launcher=submitit_slurm", "preset=quick", f"run_dir={tmp_path / 'runs'}"),
    )
    assert "the launcher gave up" in result.stderr
    lines = (tmp_path / "submitted").read_text().splitlines()
    assert {"#SBATCH --requeue", "#SBATCH --nice=5", "#SBATCH --gres=gpu:1"} <= set(lines)
    assert {"export SRUN_CPUS_PER_TASK=6", "module load x"} <= set(lines)
    assert not any("gpus-per-node" in line for line in lines)
