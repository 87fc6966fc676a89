"""Run a job in a fresh process, show its output, and let it save before anything ends it.

Launchers reuse their processes, while OpenGL binds to one card for good; and a crash stays in
its own run.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import BinaryIO

from drqv2_torchrl.hardware.signals import blocked, handled
from drqv2_torchrl.short_errors import cause_of
from drqv2_torchrl.sweeps import child
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.sweeps.shares import Share
from drqv2_torchrl.terminal import say

POLL_SECONDS = 0.1


def supervise(
    job: Job, share: Share, is_stopping: Callable[[], bool], seconds_to_save: float = math.inf
) -> None:
    """Leaves the job's outcome in its folder."""
    # submitit's handler requeues the job and exits at once, which must wait for the saving.
    requeue_signals = [n for n in child.REQUEUE_SIGNALS if callable(signal.getsignal(n))]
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
    with blocked(child.STOP_SIGNALS):  # none may reach the child before it can handle one
        process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-m", child.__name__, job.name],  # the name is for `ps`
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
