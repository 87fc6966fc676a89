"""Measure the intervals' coverage and how the analysis scales: python benchmarks/analysis.py"""

import contextlib
import io
import itertools
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import trim_mean

from drqv2_torchrl.analysis import iqm, stats

SCRIPT = Path(__file__).parents[1] / "analysis" / "iqm.py"

# Each draws scores for tasks whose typical returns are `c`, a column.
SHAPES = {
    "normal": lambda rng, c, size: rng.normal(c, 80, size),
    "failing seeds": lambda rng, c, size: (
        np.clip(rng.normal(c, 80, size), 0, 1000) * (rng.random(size) > 0.1)
    ),
    "solved or not": lambda rng, c, size: rng.normal(100 + 800 * (rng.random(size) < c / 1100), 40),
    "at the ceiling": lambda rng, c, size: (
        1000 - rng.exponential((1050 - c) / 3, size).clip(0, 1000)
    ),
    "long upper tail": lambda rng, c, size: rng.lognormal(np.log(c / 3), 0.7, size),
    "uneven spread": lambda rng, c, size: rng.normal(
        c, np.resize([10, 200, 30, 60], c.shape), size
    ),
}


class Coverage(NamedTuple):
    share: float
    width: float
    """Beside the narrowest fixed width that would hold the truth in 95% of the trials."""


def coverage(shape: str, tasks: int, seeds: int, interval: str, trials: int = 2000) -> Coverage:
    rng = np.random.default_rng(1)
    centres = np.linspace(300, 950, tasks)[:, None] if tasks > 1 else np.array([[700.0]])
    truth = trim_mean(SHAPES[shape](rng, centres, (tasks, 200_000)), 0.25, axis=None)
    value, low, high = np.transpose(
        [
            stats.Bootstrap(500, trial, interval).estimate(stats.iqm, list(scores))
            for trial in range(trials)
            for scores in [SHAPES[shape](rng, centres, (tasks, seeds))]
        ]
    )
    needed = 2 * np.quantile(np.abs(value - truth), 0.95)
    return Coverage(np.mean((low <= truth) & (truth <= high)), np.mean(high - low) / needed)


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
    print("Coverage of the IQM (width), by default and by percentiles, with 3, 5 and 10 seeds")
    for tasks, shape in itertools.product((12, 3, 1), SHAPES):
        found = (coverage(shape, tasks, n, kind) for kind in stats.INTERVALS for n in (3, 5, 10))
        print(f"{tasks:2} tasks, {shape:16}", *(f"{share:.1%} ({w:.2f})" for share, w in found))
    for seeds in (10, 100):
        command, call = table_seconds(seeds)
        print(f"{2 * 24 * seeds:5} runs: {command:.2f} s, or {call:.2f} s without start-up")
