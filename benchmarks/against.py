"""Time training here beside another checkout of this project, through the command of each."""

import argparse
import csv
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

CASES = {
    "paper, cartpole": "env=cartpole_balance episode_frames=8",
    "paper, quadruped": "env=quadruped_run episode_frames=8",
    "quick, cartpole": "env=cartpole_balance preset=quick render=plain episode_frames=60",
    "quick, walker": "env=walker_walk preset=quick render=plain episode_frames=60",
    "the loop alone": "env=cartpole_balance train.seed_frames=1M agent.random_steps=1000000",
}
_SCRIPTS = {"the loop alone": Path(__file__).with_name("hollow.py").resolve()}
_COMMON = "train.seed_frames=120 agent.random_steps=0 replay.capacity=5000 eval.episodes=0"
# Sampling counts as part of the update, and the collector as part of the step.
PARTS = {
    "update": ["seconds_update", "seconds_sample"],
    "environment step": ["seconds_render", "seconds_other"],
    "acting": ["seconds_act"],
    "whole loop": ["seconds"],
}


class PausedRun:
    """A run that advances only in its turns, so that a busy machine slows both sides alike."""

    def __init__(self, process: subprocess.Popen, folder: Path) -> None:
        self._process, self._log = process, folder / "train.csv"

    def time_an_episode(self) -> dict[str, float]:
        self._process.send_signal(signal.SIGCONT)
        wanted = len(self._rows()) + 2  # The first one holds the pause.
        while len(rows := self._rows()) < wanted or int(rows[-2]["frame"]) < 140:
            if self._process.poll() is not None:
                raise RuntimeError(f"{self._process.args!r} failed")
            time.sleep(0.1)
        self._process.send_signal(signal.SIGSTOP)
        before, after = rows[-2:]
        steps = int(after["episode_steps"])
        return {
            part: 1000 * sum(float(after[name]) - float(before[name]) for name in names) / steps
            for part, names in PARTS.items()
        }

    def _rows(self) -> list[dict[str, str]]:
        text = self._log.read_text() if self._log.exists() else ""
        return list(csv.DictReader(text.split("\n")[:-1]))


@contextmanager
def paused_run(checkout: Path, case: str) -> Iterator[PausedRun]:
    with tempfile.TemporaryDirectory() as folder:
        settings = [*f"{_COMMON} {CASES[case]}".split(), f"run_dir={folder}"]
        command = [sys.executable, "-P", _SCRIPTS.get(case, "run.py"), *settings]
        variables = os.environ | {"PYTHONPATH": str(checkout.resolve())}
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, cwd=checkout, env=variables, stdout=quiet) as process:
            try:
                run = PausedRun(process, Path(folder))
                run.time_an_episode()
                yield run
            finally:
                process.terminate()
                process.send_signal(signal.SIGCONT)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against", description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--turns", type=int, default=15)
    arguments = parser.parse_args()

    checkouts = (Path(__file__).parents[1], arguments.checkout)
    print(f"{'ms a step':<40}{'here':>10}{'there':>10}  ratio (quartiles)")
    for case in arguments.only:
        with ExitStack() as stack:
            runs = [stack.enter_context(paused_run(path, case)) for path in checkouts]
            turns = [[run.time_an_episode() for run in runs] for _ in range(arguments.turns)]
        for part in PARTS:
            here, there = ([turn[side][part] for turn in turns] for side in (0, 1))
            if not all(there):
                continue
            low, ratio, high = statistics.quantiles(a / b for a, b in zip(here, there, strict=True))
            times = f"{statistics.median(here):10.2f}{statistics.median(there):10.2f}"
            print(
                f"{f'{case}: {part}':<40}{times}  {ratio:.2f} ({low:.2f} to {high:.2f})", flush=True
            )


if __name__ == "__main__":
    main()
