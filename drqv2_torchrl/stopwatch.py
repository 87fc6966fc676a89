"""Where a run's time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

SECTIONS = ("render", "act", "sample", "update", "evaluate", "checkpoint", "other")


class Stopwatch:
    """Seconds per section. A nested section's time is not counted in the one around it."""

    def __init__(self) -> None:
        self._seconds = dict.fromkeys(SECTIONS, 0.0)
        self._section = "other"
        self._since = time.perf_counter()

    @contextmanager
    def __call__(self, section: str) -> Iterator[None]:
        outer = self._switch_to(section)
        try:
            yield
        finally:
            self._switch_to(outer)

    def split(self) -> dict[str, float]:
        self._switch_to(self._section)
        return dict(self._seconds)

    def total(self) -> float:
        return sum(self.split().values())

    def add(self, split: dict[str, Any]) -> None:
        """Count the time of a run's earlier starts."""
        for section, seconds in split.items():
            self._seconds[section] += seconds

    def _switch_to(self, section: str) -> str:
        now = time.perf_counter()
        self._seconds[self._section] += now - self._since
        previous, self._section, self._since = self._section, section, now
        return previous
