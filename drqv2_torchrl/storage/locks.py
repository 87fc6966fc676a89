"""Locks that hold across a cluster's nodes, and that no kill can leave behind."""

import errno
import fcntl
import itertools
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_SECONDS_BETWEEN_BEATS = 2.0
_BEATS_TO_AWAIT = 5


class LockedError(Exception):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold `path` against other processes, or raise `LockedError`."""
    with path.open("a+") as file, ExitStack() as held:
        try:
            _respect_flock(file)
            # Under GPFS, flock would hold on this node only.
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise LockedError from None
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            held.enter_context(_heartbeat(path))
        yield


@contextmanager
def first_free(paths: list[Path]) -> Iterator[int]:
    """Wait for any one of the locks, and give its index."""
    with ExitStack() as held:
        for index in itertools.cycle(range(len(paths))):
            with suppress(LockedError):
                held.enter_context(locked(paths[index]))
                break
            time.sleep(0.1 / len(paths))
        yield index


def _respect_flock(file: TextIO) -> None:
    """A run that release 0.2.0 is still training holds this kind, which lockf does not see."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_UN)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


@contextmanager
def _heartbeat(path: Path) -> Iterator[None]:
    """For file systems without locks. A holder keeps rewriting the file, so a dead one shows."""
    token, released = uuid.uuid4().hex, threading.Event()
    path.write_text(token)
    time.sleep(_BEATS_TO_AWAIT * _SECONDS_BETWEEN_BEATS)
    if path.read_text() != token:
        raise LockedError

    def beat() -> None:
        while not released.wait(_SECONDS_BETWEEN_BEATS):
            with suppress(OSError), path.open("r+") as file:  # The next beat may get through.
                file.write(token)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        released.set()
