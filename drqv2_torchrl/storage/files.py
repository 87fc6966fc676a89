"""Files that appear whole or not at all, and never at the cost of someone else's."""

import filecmp
import itertools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drqv2_torchrl.terminal import say

# Other programs end their unfinished files in .partial too.
_PARTIAL_SUFFIX = ".drqv2.partial"


@contextmanager
def atomic(path: Path, keep_other: bool = False) -> Iterator[Path]:
    """A path to write to, which becomes `path` once the block ends and the bytes are on disk.

    With `keep_other`, a file that is already there with other contents is set aside.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + _PARTIAL_SUFFIX)
    try:
        yield partial
        sync(partial)
        if keep_other and path.exists() and not filecmp.cmp(path, partial, shallow=False):
            set_aside(path)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def set_aside(path: Path, because: str = "is not as this run writes it") -> None:
    """Free the name without losing the file: `eval.csv` becomes `eval.kept1.csv`."""
    names = (path.with_suffix(f".kept{number}{path.suffix}") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    say(f"note: {path} {because}; it is kept as {kept.name}", sys.stderr)


def remove_partials(folder: Path) -> None:
    """Delete what a kill left half written."""
    for partial in folder.glob(f"*{_PARTIAL_SUFFIX}"):
        partial.unlink()


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
