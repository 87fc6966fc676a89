"""A sweep's job on a Slurm node."""

import signal
import sys
import threading
import time
from dataclasses import dataclass

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from drqv2_torchrl.hardware.signals import handled
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.sweeps.shares import Share
from drqv2_torchrl.sweeps.supervisor import supervise

# The rest is for the requeue, which must happen even if the run hangs.
_SHARE_OF_DELAY_TO_SAVE_IN = 0.8
_SECONDS_TO_AWAIT_REQUEUE = 10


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
