"""What a run prints while it trains."""

import sys
import time
from contextlib import suppress
from typing import Any

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 30.0


class Progress:
    """A bar on a terminal, and plain lines anywhere else."""

    def __init__(self, frame: int, total_frames: int) -> None:
        self._total = total_frames
        self._returns: dict[str, str] = {}
        self._line_time, self._line_frame = time.monotonic(), frame
        self._bar: Any = None
        if sys.stdout.isatty():
            self._bar = tqdm(
                total=total_frames,
                initial=frame,
                file=sys.stdout,
                unit=" frames",
                mininterval=1,
                miniters=1,
                smoothing=0.05,
                dynamic_ncols=True,
                bar_format="{percentage:3.0f}%|{bar}| {n:,}/{total:,} frames, {rate_noinv_fmt}"
                "{postfix}, {remaining} left",
            )

    def show_return(self, name: str, value: float) -> None:
        self._returns[name] = f"{name} return {value:.1f}"
        if self._bar is not None:
            self._bar.set_postfix_str(", ".join(self._returns.values()), refresh=False)

    def advance_to(self, frame: int) -> None:
        if self._bar is not None:
            self._bar.update(min(frame, self._total) - self._bar.n)
        elif (seconds := time.monotonic() - self._line_time) >= _SECONDS_BETWEEN_LINES:
            self._print_line(frame, seconds)

    def note(self, text: str) -> None:
        with suppress(OSError):  # a closed pipe or terminal is no reason to lose the run
            tqdm.write(text, file=sys.stdout)
            sys.stdout.flush()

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
        self.note(", ".join([*parts, f"{left} left"]))
        self._line_time, self._line_frame = time.monotonic(), frame
