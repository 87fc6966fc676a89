"""Whole runs through the command: the loop, start-up and checkpoints."""

import csv
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks import plain_loop
from benchmarks.fixtures import build_agent, fill
from benchmarks.timing import Row
from drqv2_torchrl.envs import make_env
from drqv2_torchrl.hardware.device import Compute
from drqv2_torchrl.runs.checkpoints import Checkpoints


def loop_rows(compute: Compute) -> Iterator[Row]:
    """Milliseconds a frame at the paper's settings, once updates have begun, without evaluation."""
    steps, episodes = (200, 3) if compute.on_gpu else (8, 3)
    frames = 2 * steps
    for task in ("quadruped_run", "cartpole_balance"):
        ours, plain = [], []
        for _ in range(1 if compute.on_gpu else 2):
            # The first episode with updates warms up, on both sides.
            plain += plain_loop.seconds_per_episode(task, compute.device, steps, episodes + 1)[1:]
            settings = f"episode_frames={frames} train.seed_frames={frames} agent.random_steps=0"
            ends = _episode_ends(f"env={task} {settings}", frames * (episodes + 2), compute)
            ours += [after - before for before, after in pairwise(ends[1:])]
        per_frame = [1000 * statistics.median(seconds) / frames for seconds in (ours, plain)]
        yield Row(f"one frame of {task}", *per_frame)


def startup_rows(compute: Compute) -> Iterator[Row]:
    """From the start of the command to the first row of train.csv, with one-step episodes."""
    for task in ("cartpole_balance", "humanoid_walk"):
        with tempfile.TemporaryDirectory() as folder:
            settings = f"env={task} episode_frames=4 agent.nstep=1 replay.capacity=500000"
            log, start = Path(folder, "train.csv"), time.perf_counter()
            with subprocess.Popen(
                _command(settings, compute, folder), stdout=subprocess.DEVNULL
            ) as run:
                while run.poll() is None and not (log.exists() and log.read_text().count("\n") > 1):
                    time.sleep(0.02)
                seconds = time.perf_counter() - start
                run.terminate()
            if run.returncode:
                raise RuntimeError(f"the run of {task} failed")
        yield Row(f"{task}, 10.6 GB of replay", 1000 * seconds)


def checkpoint_rows(compute: Compute) -> Iterator[Row]:
    """A save of 5,000 new steps of real frames, with a large full replay and with a small one."""
    overrides = ["env=cartpole_balance", "render=fast"]
    agents: list[Any] = [
        build_agent([*overrides, f"replay.capacity={size}"], compute) for size in (100_000, 10_000)
    ]
    episode = make_env(agents[0].policy.config).rollout(500)
    with tempfile.TemporaryDirectory(dir=".") as folder:

        def save_after(index: int, steps: int) -> float:
            agent, checkpoints = agents[index], Checkpoints(Path(folder, str(index)))
            fill(agent.replay, episode, steps)
            agent.update()
            start = time.perf_counter()
            state: Any = {"agent": agent.save(checkpoints.replay_folder)}
            checkpoints.save(agent.replay.storage.next_row, state, keep=2)
            return 1000 * (time.perf_counter() - start)

        save_after(0, 100_000), save_after(1, 10_000)
        turns = [(save_after(0, 5000), save_after(1, 5000)) for _ in range(5)]
        large, small = map(statistics.median, zip(*turns, strict=True))
        yield Row("5,000 new steps in a full replay of 100,000", large, small, "a replay of 10,000")
        yield Row("50,000 new steps (100,000 frames)", save_after(0, 50_000))


def _command(settings: str, compute: Compute, folder: str) -> list[str]:
    common = [f"device={compute.device}", f"precision={compute.precision}", "eval.episodes=0"]
    return [sys.executable, "-m", "drqv2_torchrl", *settings.split(), *common, f"run_dir={folder}"]


def _episode_ends(settings: str, frames: int, compute: Compute) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        command = _command(f"{settings} train.frames={frames}", compute, folder)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with Path(folder, "train.csv").open() as file:
            return [float(row["seconds"]) for row in csv.DictReader(file)]
