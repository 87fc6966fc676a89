"""Whole runs through the command: the loop, start-up and checkpoints."""

import csv
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.fixtures import build_agent, fill, update
from benchmarks.timing import Row
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.envs import make_env
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.system.device import Compute
from tests.reference import loop as plain_loop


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
    make_env(load_config(["render=raycast"])).reset()  # so that its code is compiled
    for task in ("cartpole_balance", "humanoid_walk", "humanoid_walk render=raycast"):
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
            if run.returncode not in (128 + signal.SIGTERM, -signal.SIGTERM):
                raise RuntimeError(f"the run of {task} failed")
        yield Row(f"{task}, 10.6 GB of replay", 1000 * seconds)


def checkpoint_rows(compute: Compute) -> Iterator[Row]:
    """Saves of real frames, of the task that compresses best and of the one that does worst."""
    for task in ("cartpole_balance", "quadruped_run"):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            yield from _checkpoint_rows(task, compute, Path(folder))


def _checkpoint_rows(task: str, compute: Compute, folder: Path) -> Iterator[Row]:
    agents: dict[int, Any] = {
        size: build_agent([f"env={task}", f"replay.capacity={size}"], compute)
        for size in (100_000, 10_000)
    }
    config = agents[10_000].policy.config
    episode = make_env(config).rollout(500)  # Its 10 MB exceed what zstd looks back over.

    def save_after(size: int, steps: int) -> float:
        agent, run = agents[size], RunFolder(folder / str(size))
        run.record_start(config, {}, Checkpoints(run).record)
        fill(agent.replay, episode, steps)
        update(agent)
        start, frame, checkpoints = (
            time.perf_counter(),
            agent.replay.storage.next_row,
            Checkpoints(run),
        )
        policy = {"frame": frame, "weights": agent.policy.snapshot()}
        state: Any = {"step": 0, "policy": policy, "best": policy}
        checkpoints.save(frame, state | {"agent": agent.save(checkpoints.replay)}, keep=2)
        return 1000 * (time.perf_counter() - start)

    for size in agents:
        save_after(size, size)
    turns = [[save_after(size, 5000) for size in agents] for _ in range(5)]
    large, small = map(statistics.median, zip(*turns, strict=True))
    yield Row(f"{task}, 5,000 new steps in a replay of 100,000", large, small, "a replay of 10,000")
    yield Row(f"{task}, 50,000 new steps (100,000 frames)", save_after(100_000, 50_000))


def _command(settings: str, compute: Compute, folder: str) -> list[str]:
    common = [f"device={compute.device}", f"precision={compute.precision}", "eval.episodes=0"]
    return [sys.executable, "-m", "drqv2_torchrl", *settings.split(), *common, f"run_dir={folder}"]


def _episode_ends(settings: str, frames: int, compute: Compute) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        command = _command(f"{settings} train.frames={frames}", compute, folder)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with Path(folder, "train.csv").open() as file:
            return [float(row["seconds"]) for row in csv.DictReader(file)]
