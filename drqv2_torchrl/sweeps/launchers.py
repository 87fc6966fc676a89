"""What Hydra's launchers call for each job: on this machine, in slots, or on a Slurm node."""

import functools
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from drqv2_torchrl.sweeps.job import Job, Share, share_out
from drqv2_torchrl.sweeps.process import POLL_SECONDS, supervise
from drqv2_torchrl.system.files import first_free
from drqv2_torchrl.system.machine import physical_cores
from drqv2_torchrl.system.processes import exit_after, handled, stop_requests, stop_signals

_CORES_PER_RUN = 4

# The rest is for the requeue, which must happen even if the run hangs.
_SHARE_OF_DELAY_TO_SAVE_IN = 0.8
_SECONDS_TO_AWAIT_REQUEUE = 10


@dataclass(frozen=True)
class LocalTask:
    """What the launcher calls for each job, in the sweep's process or in a worker of its own."""

    jobs: list[Job]
    shares: list[Share]
    scratch: Path  # how the processes agree on slots and on stopping
    sweep_pid: int

    def __call__(self, _: DictConfig) -> None:
        if os.getpid() != self.sweep_pid:
            _exit_with(self.sweep_pid)
            for number in stop_signals():
                signal.signal(number, lambda *_: self.stop())
        if not self.is_stopping():
            with first_free([self.scratch / f"slot_{n}" for n in range(len(self.shares))]) as slot:
                supervise(self.jobs[HydraConfig.get().job.num], self.shares[slot], self.is_stopping)

    def stop(self) -> None:
        (self.scratch / "go_on").unlink(missing_ok=True)

    def is_stopping(self) -> bool:
        return not (self.scratch / "go_on").exists()


@contextmanager
def local_task(jobs: list[Job], launcher: DictConfig) -> Iterator[LocalTask]:
    """Inside, a first stop signal has the runs save, and a second ends them at once."""

    def stop() -> None:
        task.stop()
        with suppress(OSError):  # print() fails in a handler that interrupts a print()
            os.write(sys.stderr.fileno(), b"Stopping: the runs save first. Ctrl-C again to quit.\n")

    with tempfile.TemporaryDirectory(prefix="drqv2-sweep-") as scratch:
        Path(scratch, "go_on").touch()
        task = LocalTask(jobs, _shares(launcher, len(jobs)), Path(scratch), os.getpid())
        with stop_requests(stop):
            yield task


def _shares(launcher: DictConfig, job_count: int) -> list[Share]:
    """One for each job that the launcher runs at a time. Settles joblib's `n_jobs`."""
    import torch

    cores, gpus, slots = physical_cores(), torch.cuda.device_count(), 1
    if "n_jobs" in launcher:
        from joblib import effective_n_jobs

        wanted = launcher.n_jobs or gpus or max(len(cores) // _CORES_PER_RUN, 2)
        slots = launcher.n_jobs = min(effective_n_jobs(wanted), job_count)
    elif "gpus_per_node" in launcher:  # submitit_local starts all at once and hides other GPUs
        slots, gpus = job_count, launcher.gpus_per_node or 0
    return share_out(slots, gpus, cores)


@functools.cache
def _exit_with(pid: int) -> None:
    """A launcher's workers would go on through their queue after the sweep was killed."""

    def wait() -> None:
        with suppress(psutil.NoSuchProcess):
            sweep = psutil.Process(pid)
            while sweep.status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_SECONDS)

    exit_after(wait)


def hand_cpus_to_srun(launcher: DictConfig) -> None:
    """In Slurm 22.05 and 23.02, srun does not inherit `cpus_per_task` from its job."""
    if launcher.cpus_per_task:
        line = f"export SRUN_CPUS_PER_TASK={launcher.cpus_per_task}"
        launcher.setup = [line, *(launcher.setup or [])]


@dataclass(frozen=True)
class SlurmTask:
    """What submitit calls for each job, and again after each requeue."""

    jobs: list[Job]
    signal_delay_s: int

    def __call__(self, _: DictConfig) -> None:
        job, terminated = self.jobs[HydraConfig.get().job.num], threading.Event()
        seconds_to_save = _SHARE_OF_DELAY_TO_SAVE_IN * self.signal_delay_s
        with handled([signal.SIGTERM], lambda _: terminated.set()):
            supervise(job, Share(has_own_card=True), terminated.is_set, seconds_to_save)
            if terminated.is_set() and job.status != "finished":
                # Pre-empted or cancelled: submitit's signal may follow, or Slurm itself requeues.
                # Returning would write a result, and the sweep would stop waiting for this job.
                time.sleep(_SECONDS_TO_AWAIT_REQUEUE)
                sys.exit(1)
