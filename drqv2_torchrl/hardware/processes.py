"""Helper processes that leave stopping to the run and never outlive it."""

import multiprocessing
import multiprocessing.resource_tracker
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

from drqv2_torchrl.hardware.signals import blocked, stop_signals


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
            with blocked(stop_signals()):
                yield
        finally:
            self._processes |= set(multiprocessing.active_children()) - before

    def kill(self) -> None:
        for process in self._processes.intersection(multiprocessing.active_children()):
            process.kill()
            process.join()


def exit_with_parent() -> None:
    """In a spawned worker: end this process as soon as its parent ends, however that happens."""
    if parent := multiprocessing.parent_process():
        exit_after(parent.join)


def exit_after(wait: Callable[[], object]) -> None:
    """End this process at once when `wait`, which runs in a thread of its own, returns."""

    def watch() -> None:
        wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
