"""The process that trains one job. Its parent sends the job on stdin and keeps that pipe open."""

import _thread
import multiprocessing.resource_tracker
import os
import pickle
import signal
import sys
import threading
import traceback

from drqv2_torchrl.hardware.processes import exit_after
from drqv2_torchrl.hardware.signals import Interrupted, stop_signals
from drqv2_torchrl.short_errors import USERS_ERRORS, cause_of
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.sweeps.shares import Share

# submitit has Slurm announce a time limit with one of these, to every process of the job.
REQUEUE_SIGNALS = {signal.SIGUSR1, signal.SIGUSR2}
STOP_SIGNALS = {*stop_signals(), *REQUEUE_SIGNALS}


def main() -> None:
    job, share = pickle.load(sys.stdin.buffer)
    if share.cpus and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, share.cpus)
    _stop_once_on_signals(job)
    exit_after(lambda: os.read(sys.stdin.fileno(), 1))
    _train(job, share)


def _train(job: Job, share: Share) -> None:
    try:
        from drqv2_torchrl.commands.train import train

        train(share.place(job.config), job.folder, neighbours=share.neighbours(job.config))
        job.record("finished")
    except Interrupted:
        job.record("stopped")
    except Exception as error:
        if not isinstance(error, USERS_ERRORS):
            traceback.print_exc()
        print(f"error: {cause_of(error)}")
        job.record("failed", cause_of(error))


def _stop_once_on_signals(job: Job) -> None:
    """Both the parent and a terminal or Slurm send one, and a second would abort the saving."""

    def stop_outside_training(*_: object) -> None:
        if job.status == "unfinished":
            job.record("stopped")
        os._exit(0)

    def pass_on_the_first() -> None:
        signal.sigwait(STOP_SIGNALS)
        _thread.interrupt_main(signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop_outside_training)
    # Starting the tracker unblocks signals, so it cannot be left to the first worker.
    multiprocessing.resource_tracker.ensure_running()
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    threading.Thread(target=pass_on_the_first, daemon=True).start()


if __name__ == "__main__":
    main()
