"""A job on a Slurm node, signalled as Slurm would."""

import os
import signal
import threading
from types import SimpleNamespace

import pytest
from hydra.core.hydra_config import HydraConfig
from machine import wait_until
from tiny_runs import latest_state, rows, tiny

from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.sweeps import slurm
from drqv2_torchrl.sweeps.job import Job


def test_a_pre_empted_job_saves_and_leaves_no_result(tmp_path, monkeypatch):
    job = Job("job", tmp_path, load_config(tiny("drqv2", "obs=state", "train.frames=1e8")), [])
    monkeypatch.setattr(HydraConfig, "get", lambda: SimpleNamespace(job=SimpleNamespace(num=0)))
    monkeypatch.setattr(slurm, "_SECONDS_TO_AWAIT_REQUEUE", 0)

    def pre_empt():
        wait_until(lambda: rows(tmp_path))
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=pre_empt, daemon=True).start()
    with pytest.raises(SystemExit):
        slurm.SlurmTask([job], signal_delay_s=60)(None)
    assert job.status == "stopped"
    assert 2 * latest_state(tmp_path)["step"] >= int(rows(tmp_path)[-1]["frame"])
