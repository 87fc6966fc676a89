"""Output that may go nowhere: a closed pipe or terminal is no reason to lose a run."""

import os
import sys
from pathlib import Path
from typing import TextIO

from tqdm import tqdm


def say(text: str, stream: TextIO | None = None) -> None:
    """Print lines in one write, above the progress bar if there is one."""
    stream = stream or sys.stdout
    try:
        tqdm.write(f"{text}\n", stream, end="")
        stream.flush()
    except OSError:
        # What stays in the buffer would fail again at exit, and change the exit status.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
