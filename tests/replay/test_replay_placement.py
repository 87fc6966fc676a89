"""The replay goes to the fastest place that it fits, or is refused at once."""

import threading
from types import SimpleNamespace

import psutil
import pytest
import torch

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.replay.memory import allocate
from drqv2_torchrl.system.machine import Neighbours, available_ram

GB = 10**9
SHAPE = (2400, 3, 84, 84)  # 51 MB, just more than always goes to RAM


@pytest.fixture
def place(monkeypatch, tmp_path):
    def place(choice, ram, disk, shape=SHAPE, workers=0, device="cpu", runs=1):
        monkeypatch.setattr("drqv2_torchrl.replay.memory.available_ram", lambda: ram * GB)
        monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=disk * GB))
        neighbours = Neighbours(runs, runs, workers)
        return allocate(shape, torch.uint8, choice, torch.device(device), tmp_path, neighbours)

    return place


@pytest.mark.parametrize(
    ("choice", "ram", "workers", "expected"),
    [
        ("auto", 8, 0, "ram"),
        ("auto", 1, 0, "disk"),
        ("auto", 8, 16, "disk"),
        ("disk", 8, 0, "disk"),
        ("ram", 8, 0, "ram"),
    ],
)
def test_the_choice_and_the_free_memory_decide(choice, ram, workers, expected, place, tmp_path):
    renders, where = place(choice, ram, disk=1, workers=workers)
    assert (where, renders.shape, renders.dtype) == (expected, SHAPE, torch.uint8)
    renders[-1] = 7
    assert renders[-2:, 0, 0, 0].tolist() == [0, 7]
    assert not list(tmp_path.iterdir())  # a killed run leaves no file behind


def resident_once_claimed():
    for thread in threading.enumerate():
        if thread.name == "claim":
            thread.join()
    return psutil.Process().memory_info().rss


@pytest.mark.parametrize("advice", [23, -1], ids=["in the background", "on an old kernel"])
def test_ram_is_claimed_whole_and_early_writes_are_kept(advice, place, monkeypatch):
    monkeypatch.setattr("drqv2_torchrl.replay.memory._POPULATE_WRITE", advice)
    before = resident_once_claimed()
    renders, _ = place("ram", ram=8, disk=0, shape=(20_000, 3, 84, 84))
    renders[-1] = 7
    assert resident_once_claimed() - before > 0.8 * renders.nbytes
    assert renders[-2:, 0, 0, 0].tolist() == [0, 7]


def test_a_gpu_that_is_too_full_is_passed_over(place, monkeypatch):
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda device: (GB, 80 * GB))
    assert place("auto", ram=8, disk=1, device="cuda:0")[1] == "ram"


def test_each_run_on_a_card_or_a_machine_is_left_its_own_reserve(place, monkeypatch):
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda device: (10 * GB, 80 * GB))
    monkeypatch.setattr(torch, "empty", lambda *_, **__: None)
    places = [place("auto", ram=14, disk=1, device="cuda:0", runs=runs)[1] for runs in (3, 4, 5)]
    assert places == ["gpu", "ram", "disk"]


def test_a_tiny_replay_stays_in_ram_on_a_small_machine(place):
    assert place("auto", ram=1, disk=1, shape=(100, 3, 84, 84))[1] == "ram"


@pytest.mark.parametrize(
    ("choice", "ram", "disk"),
    [("auto", 20, 20), ("ram", 20, 99), ("disk", 99, 20), ("gpu", 99, 99)],
)
def test_what_does_not_fit_is_refused_with_its_size(choice, ram, disk, place):
    with pytest.raises(UserError, match=r"21\.2 GB .* replay\.capacity"):
        place(choice, ram, disk, shape=(10**6, 3, 84, 84))


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"memory.max": "900", "memory.stat": "anon 200\nfile 600"}, 700),
        ("0::/", {"memory.max": "max"}, 5000),
        ("0::/", {"memory.max": "90000", "memory.stat": "anon 200"}, 5000),
        (
            "0::/job/task",
            {
                **{"job/task/memory.max": "3000", "job/task/memory.stat": "anon 100"},
                **{"job/memory.max": "1000", "job/memory.stat": "anon 400"},
            },
            600,
        ),
        (
            "5:cpu,cpuacct:/other\n4:memory:/job\n0::/",
            {
                "memory/job/memory.limit_in_bytes": "800",
                "memory/job/memory.stat": "rss 100\ntotal_rss 300",
            },
            500,
        ),
        (None, {}, 5000),
    ],
    ids=["v2", "unlimited", "above the machine's", "set on a parent", "v1", "no cgroups"],
)
def test_free_memory_respects_cgroup_limits(memberships, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=5000))
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": memberships} if memberships else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert available_ram(tmp_path) == expected
