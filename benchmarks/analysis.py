"""Measure the intervals' coverage and how the analysis scales: python benchmarks/analysis.py"""

import contextlib
import io
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from drqv2_torchrl.analysis import iqm, stats
from drqv2_torchrl.analysis.runs import Floats

SCRIPT = Path(__file__).parents[1] / "analysis" / "iqm.py"
TASKS = 12
TRIALS = 1000


def draw_scores(rng: np.random.Generator, seeds: int) -> list[Floats]:
    """Tasks of different difficulty, on which one seed in ten never learns."""
    learned = rng.normal(np.linspace(300, 950, TASKS)[:, None], 80, (TASKS, seeds))
    return list(np.clip(learned, 0, 1000) * (rng.random((TASKS, seeds)) > 0.1))


def coverage(seeds: int) -> float:
    rng = np.random.default_rng(0)
    truth = stats.iqm(np.concatenate(draw_scores(rng, 500_000)), np.full(TASKS, 500_000))
    covered = 0
    for trial in range(TRIALS):
        _, low, high = stats.Bootstrap(2000, trial).estimate(stats.iqm, draw_scores(rng, seeds))
        covered += bool(low <= truth <= high)
    return covered / TRIALS


def table_seconds(seeds: int) -> list[float]:
    """From a CSV of two methods on 24 tasks, with 50 evaluations a run, to the printed table.

    The best of five, as a command and as a call that leaves out Python's start.
    """
    rng = np.random.default_rng(0)
    rows = [
        f"method{method},gym:Task{task}-v0,{seed},{20_000 * point},{rng.uniform(0, 1000)}"
        for method, task, seed, point in np.ndindex(2, 24, seeds, 50)
    ]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = Path(folder) / "curves.csv"
        path.write_text("\n".join(["method,task,seed,frame,return", *rows]))
        command = partial(
            subprocess.run, [sys.executable, SCRIPT, path], check=True, capture_output=True
        )
        ways = (command, partial(iqm.main, [str(path)]))
        return [min(timeit.repeat(way, "gc.enable()", number=1, repeat=5)) for way in ways]


if __name__ == "__main__":
    for seeds in (3, 5, 10, 20):
        print(f"{seeds:3} seeds a task: the 95% interval covers the IQM in {coverage(seeds):.1%}")
    for seeds in (10, 100):
        command, call = table_seconds(seeds)
        print(f"{2 * 24 * seeds:5} runs: {command:.2f} s, or {call:.2f} s without start-up")
