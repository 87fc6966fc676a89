"""What a run prints as it goes. A closed pipe or terminal is no reason to lose the run."""

import os
import sys
import time
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 30.0
# Within 80 columns, at any budget.
_BAR = "|{bar}| {n_fmt}/{total_fmt}, {rate_noinv_fmt}, {remaining} left{postfix}"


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


class Progress:
    """A bar on a terminal, and plain lines anywhere else."""

    def __init__(self, total_frames: int) -> None:
        self._total = total_frames
        self._returns: dict[str, str] = {}
        self._bar: Any = None

    def start(self, frame: int) -> None:
        """Rates count from here."""
        self._line_time, self._line_frame = time.monotonic(), frame
        if sys.stdout.isatty():
            self._bar = tqdm(
                total=self._total,
                initial=min(frame, self._total),
                file=sys.stdout,
                unit=" frames",
                unit_scale=True,
                mininterval=1,
                miniters=1,
                smoothing=0.05,
                dynamic_ncols=True,
                bar_format=_BAR,
                postfix=", ".join(self._returns.values()),
            )

    def show_return(self, name: str, value: float) -> None:
        self._show(name, f"{value:.4g}")

    def show_success(self, share: float) -> None:
        self._show("success", f"{share:.0%}")

    def _show(self, name: str, text: str) -> None:
        self._returns[name] = f"{name} {text}"
        if self._bar is not None:
            self._bar.set_postfix_str(", ".join(self._returns.values()), refresh=False)

    def advance_to(self, frame: int) -> None:
        if self._bar is not None:
            self._bar.update(min(frame, self._total) - self._bar.n)
        elif (seconds := time.monotonic() - self._line_time) >= _SECONDS_BETWEEN_LINES:
            self._print_line(frame, seconds)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _print_line(self, frame: int, seconds: float) -> None:
        rate = (frame - self._line_frame) / seconds
        left = tqdm.format_interval(max(self._total - frame, 0) / rate)
        parts = [
            f"frame {frame:,}/{self._total:,}",
            f"{rate:.1f} frames/s",
            *self._returns.values(),
        ]
        say(", ".join([*parts, f"{left} left"]))
        self._line_time, self._line_frame = time.monotonic(), frame
