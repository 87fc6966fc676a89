"""Stopping: the signals on which a run saves, and helper processes that never outlive it."""

import math
import multiprocessing
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

_SECONDS_OF_ONE_REQUEST = 1.0


def stop_signals() -> list[signal.Signals]:
    """Those on which a run saves and exits. A hang-up is one, except under `nohup`."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def stop_requests(on_first: Callable[[], None] = lambda: None) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether a stop signal has come, and raises `Interrupted` for it at the end.

    A second Ctrl-C or SIGTERM raises it at once.
    """
    received: list[int] = []
    terminated_at = -math.inf

    def handle(number: int) -> None:
        nonlocal terminated_at
        if number == signal.SIGTERM:
            # `timeout` signals its command and then the whole group, which is one request.
            if time.monotonic() - terminated_at < _SECONDS_OF_ONE_REQUEST:
                return
            terminated_at = time.monotonic()
        received.append(number)
        if len(received) == 1:
            on_first()
        # A closing terminal sends two hang-ups, and systemd sends one along with SIGTERM.
        elif len(received) - received.count(signal.SIGHUP) > 1:
            raise Interrupted(number)

    with handled(stop_signals(), handle):
        yield lambda: bool(received)
    if received:
        raise Interrupted(received[0])


@contextmanager
def exit_status_of_signals() -> Iterator[None]:
    """An interrupted block ends the program with 128 plus the signal's number."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        number = interrupt.number if isinstance(interrupt, Interrupted) else signal.SIGINT
        if number == signal.SIGINT:
            # A shell leaves its loop only for a command that died of SIGINT. Python does so, after
            # cleaning up, if this goes unhandled.
            sys.excepthook = lambda *_: None
            raise KeyboardInterrupt from None
        sys.exit(128 + number)


@contextmanager
def handled(numbers: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    before = {n: signal.signal(n, lambda number, _: handler(number)) for n in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@contextmanager
def blocked(numbers: Iterable[int]) -> Iterator[None]:
    """Processes that start inside keep them blocked.

    Terminals and schedulers signal a whole job, whose helpers must live until it has saved.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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
