import os

import pytest
import torch
from omegaconf import OmegaConf

from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.sweeps import launchers
from drqv2_torchrl.sweeps.job import Share, share_out
from drqv2_torchrl.system.machine import physical_cores

EIGHT_CORES = [[core, core + 8] for core in range(8)]


@pytest.mark.parametrize("slots", range(2, 9))
def test_slots_divide_whole_cores_evenly(slots, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    shares = share_out(slots, 0, EIGHT_CORES)
    assert sorted(cpu for share in shares for cpu in share.cpus) == list(range(16))
    threads = [int(share.variables["OMP_NUM_THREADS"]) for share in shares]
    assert threads == [len({cpu % 8 for cpu in share.cpus}) for share in shares]
    assert sum(threads) == 8 and max(threads) - min(threads) <= 1


def test_more_slots_than_cores_or_gpus_double_up():
    shares = share_out(4, 2, [[0], [1]])
    assert [share.cpus for share in shares] == [[0], [0], [1], [1]]
    assert [share.gpu for share in shares] == [0, 1, 0, 1]


@pytest.mark.parametrize(("device", "on_card"), [("auto", [3, 2, 3, 2, 3]), ("cuda:1", [5] * 5)])
def test_a_run_knows_how_many_share_its_card(device, on_card):
    config = load_config([f"device={device}"])
    found = [share.neighbours(config) for share in share_out(5, 2, EIGHT_CORES)]
    assert [(n.runs_on_card, n.runs_on_machine) for n in found] == [(n, 5) for n in on_card]


def test_slots_do_not_all_render_on_a_card_that_the_shell_names(monkeypatch):
    monkeypatch.setenv("MUJOCO_EGL_DEVICE_ID", "0")
    assert all("MUJOCO_EGL_DEVICE_ID" not in s.environment() for s in share_out(2, 2, EIGHT_CORES))
    assert share_out(1, 2, EIGHT_CORES)[0].environment()["MUJOCO_EGL_DEVICE_ID"] == "0"


def test_a_thread_count_set_by_the_user_stays(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert share_out(2, 0, EIGHT_CORES)[0].variables["OMP_NUM_THREADS"] == "3"


@pytest.mark.parametrize(
    ("device", "placed"),
    [("auto", "cuda:2"), ("cuda", "cuda:2"), ("cuda:0", "cuda:0"), ("cpu", "cpu")],
)
def test_a_share_chooses_the_card_unless_the_user_did(device, placed):
    assert Share(gpu=2).place(load_config([f"device={device}"])).device == placed


def test_hyperthreads_stay_together_within_the_affinity(tmp_path, monkeypatch):
    for cpu in range(6):
        (tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (tmp_path / f"cpu{cpu}/topology/thread_siblings_list").write_text(f"{cpu % 3}")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 3, 5}, raising=False)
    assert physical_cores(tmp_path) == [[0, 3], [1], [5]]


@pytest.mark.parametrize(
    ("n_jobs", "gpus", "job_count", "cards"),
    [(0, 3, 9, [0, 1, 2]), (4, 2, 9, [0, 1, 0, 1]), (0, 4, 2, [0, 1]), (0, 0, 9, [None, None])],
)
def test_joblib_runs_as_many_jobs_as_there_are_shares(n_jobs, gpus, job_count, cards, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(launchers, "physical_cores", lambda: EIGHT_CORES)
    launcher = OmegaConf.create({"n_jobs": n_jobs})
    with launchers.local_task([None] * job_count, launcher) as task:
        assert [share.gpu for share in task.shares] == cards
    assert launcher.n_jobs == len(cards)
