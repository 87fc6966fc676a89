"""Each job trains in a fresh process, which gets to save before anything ends it.

Launchers reuse their processes, while OpenGL binds to one card for good; and a crash stays in
its own run. The supervisor sends the job on stdin and keeps that pipe open.
"""

import _thread
import math
import multiprocessing.resource_tracker
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import BinaryIO

from drqv2_torchrl.config.validation import USERS_ERRORS, cause_of
from drqv2_torchrl.sweeps.job import Job, Share
from drqv2_torchrl.system.processes import Interrupted, blocked, exit_after, handled, stop_signals
from drqv2_torchrl.system.terminal import say

POLL_SECONDS = 0.1

# submitit has Slurm announce a time limit with one of these, to every process of the job.
REQUEUE_SIGNALS = {signal.SIGUSR1, signal.SIGUSR2}
STOP_SIGNALS = {*stop_signals(), *REQUEUE_SIGNALS}


def supervise(
    job: Job, share: Share, is_stopping: Callable[[], bool], seconds_to_save: float = math.inf
) -> None:
    """Leaves the job's outcome in its folder."""
    # submitit's handler requeues the job and exits at once, which must wait for the saving.
    requeue_signals = [n for n in REQUEUE_SIGNALS if callable(signal.getsignal(n))]
    held: list[int] = []
    try:
        with handled(requeue_signals, held.append):
            _run(job, share, lambda: bool(held) or is_stopping(), seconds_to_save)
        if held and job.status == "stopped":
            signal.raise_signal(held[0])
    except Exception as error:  # also submitit's, when it will requeue no more
        job.record("failed", cause_of(error))


def _run(job: Job, share: Share, is_stopping: Callable[[], bool], seconds_to_save: float) -> None:
    job.folder.mkdir(parents=True, exist_ok=True)
    job.forget_outcome()
    deadline = None
    with job.log.open("ab") as log, job.log.open("rb") as output:
        output.seek(0, os.SEEK_END)
        with _start(job, share, log) as process:
            while process.poll() is None:
                if deadline is None and is_stopping():
                    process.terminate()
                    deadline = time.monotonic() + seconds_to_save
                elif deadline is not None and time.monotonic() > deadline:
                    process.kill()
                _echo(job, output)
                time.sleep(POLL_SECONDS)
        _echo(job, output)
    if job.status == "unfinished":
        job.record("failed" if deadline is None else "stopped", _cause_of_death(process.returncode))


def _start(job: Job, share: Share, log: BinaryIO) -> subprocess.Popen[bytes]:
    with blocked(STOP_SIGNALS):  # none may reach the child before it can handle one
        process = subprocess.Popen(
            [
                sys.executable,
                "-u",
                "-P",
                "-m",
                "drqv2_torchrl.sweeps.process",
                job.name,
            ],  # the name is for `ps`
            env=share.environment(),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        )
    assert process.stdin
    process.stdin.write(pickle.dumps((job, share)))
    process.stdin.flush()
    return process


def _echo(job: Job, output: BinaryIO) -> None:
    """Whole lines, each in one write, so that those of parallel runs do not mix."""
    while (line := output.readline()).endswith(b"\n"):
        say(f"[{job.name}] {line[:-1].decode(errors='replace')}")
    output.seek(-len(line), os.SEEK_CUR)


def _cause_of_death(returncode: int) -> str:
    if returncode >= 0:
        return f"its process exited with status {returncode}"
    hint = ", as when memory runs out" if -returncode == signal.SIGKILL else ""
    return f"its process was ended by signal {-returncode} ({signal.strsignal(-returncode)}){hint}"


def main() -> None:
    job, share = pickle.load(sys.stdin.buffer)
    if share.cpus and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, share.cpus)
    _stop_once_on_signals(job)
    exit_after(lambda: os.read(sys.stdin.fileno(), 1))
    _train(job, share)


def _train(job: Job, share: Share) -> None:
    try:
        from drqv2_torchrl.train import train

        config = job.config
        train(share.place(config), job.folder, neighbours=share.neighbours(config))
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
