"""The signals that stop a run, and ways to hold them off until it has saved."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


def stop_signals() -> list[signal.Signals]:
    """Those on which a run saves and exits. A hang-up is one, except under `nohup`."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


@contextmanager
def stop_requests(on_first: Callable[[], None] = lambda: None) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether a stop signal has come. A second Ctrl-C or SIGTERM interrupts."""
    received: list[int] = []

    def handle(number: int) -> None:
        received.append(number)
        if len(received) == 1:
            on_first()
        # A closing terminal sends two hang-ups, and systemd sends one along with SIGTERM.
        elif len(received) - received.count(signal.SIGHUP) > 1:
            raise KeyboardInterrupt

    with handled(stop_signals(), handle):
        yield lambda: bool(received)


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
