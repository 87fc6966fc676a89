"""Real sweeps of tiny runs, through run.py."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from machine import assert_ended, wait_until

from drqv2_torchrl.system.machine import physical_cores

ROOT = Path(__file__).parents[2]
TINY = [
    *("obs=state", "episode_frames=40", "train.seed_frames=40", "replay.capacity=1000"),
    *("agent.hidden_dim=16", "agent.batch_size=8", "eval.episodes=1", "device=cpu"),
]
FOLDER = "my runs, 1"
ENDLESS = "train.frames=100000000"


class Sweep:
    def __init__(self, cwd, arguments):
        self.folder, self._output = cwd / FOLDER, cwd / "printed.txt"
        with self._output.open("w") as output:
            self.process = psutil.Popen(
                [sys.executable, ROOT / "run.py", "-m", *TINY, f"run_dir={FOLDER}", *arguments],
                cwd=cwd,
                env=os.environ | {"TMPDIR": str(cwd)},
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # under nohup too
            )

    def finish(self):
        return self.process.wait(timeout=300), self._output.read_text()

    def wait_for(self, condition):
        def is_met():
            assert self.process.poll() is None, self._output.read_text()
            return condition()

        wait_until(is_met, seconds=300)

    def episode_frames(self, seed):
        frames = []
        for log in self.folder.glob(f"*_seed{seed}/train.csv"):
            frames += [int(row["frame"]) for row in csv.DictReader(log.read_text().splitlines())]
        return frames

    def starts(self, seed):
        [record] = self.folder.glob(f"*_seed{seed}/run.json")
        return json.loads(record.read_text())["starts"]

    def trainers(self):
        """The processes that train, by seed."""
        found = {}
        for process in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "drqv2_torchrl.sweeps.process" in (command := process.cmdline()):
                    found[int(command[-1].rpartition("seed")[2])] = process
        return found


@pytest.fixture
def launch(tmp_path):
    sweeps = []

    def start(*arguments):
        sweeps.append(Sweep(tmp_path, arguments))
        return sweeps[-1]

    yield start
    for sweep in sweeps:
        with suppress(ProcessLookupError):
            os.killpg(sweep.process.pid, signal.SIGKILL)


def test_killed_halfway_launched_again_and_plotted(launch, tmp_path):
    arguments = ("seed=1,2", "train.frames=1200", "checkpoint.every_frames=200")
    sweep = launch(*arguments)
    sweep.wait_for(lambda: len(sweep.episode_frames(2)) > 6)
    trainer = sweep.trainers()[2]
    sweep.process.kill()
    assert_ended([trainer])
    assert sweep.episode_frames(2)[-1] < 1200

    status, printed = launch(*arguments).finish()
    assert status == 0 and "1 finished earlier, 1 to run" in printed
    assert "_seed1]" not in printed
    assert sweep.starts(2)[1]["frame"] >= 200
    assert sweep.episode_frames(1) == sweep.episode_frames(2) == list(range(40, 1201, 40))

    plot = [sys.executable, ROOT / "analysis/plot.py", sweep.folder, "--out", tmp_path / "figures"]
    subprocess.run(plot, check=True)
    assert (tmp_path / "figures/iqm_curve.png").exists()


def test_failed_runs_are_listed_and_do_not_stop_the_others(launch):
    tasks = "env=cheetah_run,factory:no_such_module:make,cartpole_balance"
    sweep = launch(tasks, "train.frames=80")
    sweep.wait_for(sweep.trainers)
    sweep.trainers()[1].kill()
    status, printed = sweep.finish()
    crashed, refused = (line for line in printed.splitlines() if line.startswith("  failed"))
    assert status == 1 and "2 failed, 1 finished" in printed
    assert "cheetah_run" in crashed and "signal 9" in crashed
    assert "no_such_module" in refused.partition(": ")[2]
    assert "Traceback" not in printed


def test_joblib_shares_the_cores_and_ctrl_c_saves_and_launches_no_more(launch):
    sweep = launch("seed=1,2,3", ENDLESS, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    sweep.wait_for(lambda: sweep.episode_frames(1) and sweep.episode_frames(2))
    first, second = (set(trainer.cpu_affinity()) for trainer in sweep.trainers().values())
    assert first.isdisjoint(second) or len(physical_cores()) == 1
    os.killpg(sweep.process.pid, signal.SIGINT)
    status, printed = sweep.finish()
    assert status == -signal.SIGINT and "2 stopped, 1 unfinished" in printed
    assert "_seed1] Stopped and saved" in printed and "_seed2] Stopped and saved" in printed
    assert not list(sweep.folder.glob("*_seed3")) and "Traceback" not in printed


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_a_closed_terminal_lets_the_runs_save(launch, launcher):
    sweep = launch("seed=1,2", ENDLESS, f"hydra/launcher={launcher}")
    sweep.wait_for(lambda: sweep.episode_frames(1))
    for _ in ("the shell's", "the terminal's"):
        os.killpg(sweep.process.pid, signal.SIGHUP)
        time.sleep(0.02)
    status, printed = sweep.finish()
    assert status == 129 and "_seed1] Stopped and saved" in printed and "failed" not in printed


def test_nothing_outlives_a_killed_joblib_sweep(launch):
    sweep = launch("seed=1,2,3", ENDLESS, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    sweep.wait_for(lambda: len(sweep.trainers()) == 2)
    processes = sweep.process.children(recursive=True)
    sweep.process.kill()
    assert_ended(processes)
    assert not list(sweep.folder.glob("*_seed3"))


def test_submitit_saves_requeues_and_resumes(launch):
    sweep = launch("train.frames=1200", "hydra/launcher=submitit_local")
    sweep.wait_for(lambda: sweep.episode_frames(1))
    trainer = sweep.trainers()[1]
    for process in (trainer.parent(), trainer):  # Slurm signals every process of a job
        process.send_signal(signal.SIGUSR2)
    status, printed = sweep.finish()
    assert status == 0, printed
    _, resumed = sweep.starts(1)
    assert 0 < resumed["frame"] < 1200
    assert sweep.episode_frames(1) == list(range(40, 1201, 40))


@pytest.mark.parametrize(
    ("argument", "message"),
    [("env=walker_run,walkr_run", "env=walkr_run"), ("aug=none,crop", "crop")],
)
def test_a_value_that_only_a_run_would_reject_is_refused_first(launch, argument, message):
    sweep = launch(argument, "train.frames=80")
    status, printed = sweep.finish()
    assert status == 1 and len(printed.splitlines()) == 1 and message in printed
    assert not sweep.folder.exists()
