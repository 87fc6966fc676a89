"""Helper processes that leave stopping to the run and never outlive it."""

import multiprocessing
import multiprocessing.resource_tracker
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

import psutil


def usable_cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def stop_signals() -> list[signal.Signals]:
    """Those on which a run saves and exits. A hang-up is one, except under `nohup`."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


@contextmanager
def children_ignore_stop_signals() -> Iterator[None]:
    """Terminals and schedulers signal a whole job; its helpers must live until it has saved."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


class Workers:
    """The processes that were spawned inside `starting()`."""

    def __init__(self) -> None:
        self._processes: set[BaseProcess] = set()

    @contextmanager
    def starting(self) -> Iterator[None]:
        # Started later, the tracker would unblock the signals again.
        multiprocessing.resource_tracker.ensure_running()
        before = set(multiprocessing.active_children())
        try:
            with children_ignore_stop_signals():
                yield
        finally:
            self._processes |= set(multiprocessing.active_children()) - before

    def kill(self) -> None:
        for process in self._processes.intersection(multiprocessing.active_children()):
            process.kill()
            process.join()


def exit_with_parent() -> None:
    """In a spawned worker: end this process as soon as its parent ends, however that happens."""
    parent = multiprocessing.parent_process()
    if parent is None:
        return

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
