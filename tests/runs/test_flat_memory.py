"""Memory does not grow once the replay is full."""

import psutil
from tiny_runs import run, tiny

from drqv2_torchrl.runs.logs import RunLog


def test_memory_is_flat(tmp_path, monkeypatch):
    used, write = [], RunLog.write

    def write_and_measure(*arguments):
        used.append(psutil.Process().memory_info().rss)
        write(*arguments)

    monkeypatch.setattr(RunLog, "write", write_and_measure)
    settings = ["image_size=84", "train.frames=4000", "agent.update_every_steps=10"]
    run(tmp_path, tiny("drqv2", "eval.episodes=0", *settings))
    assert len(used) == 80
    assert used[-1] - used[20] < 10e6  # keeping the 1500 renders in between would take 32 MB
