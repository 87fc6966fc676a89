"""One run's learning curve, and runs arranged by method and task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Curve:
    """Returns at strictly increasing frames, with the wall-clock time where it is known."""

    frames: Floats
    returns: Floats
    hours: Floats | None = None

    @classmethod
    def from_rows(cls, frames: Floats, returns: Floats, hours: Floats | None = None) -> "Curve":
        """Sort the rows, and average those that share a frame."""
        distinct, group, counts = np.unique(frames, return_inverse=True, return_counts=True)
        if hours is not None:
            hours = np.bincount(group, hours) / counts
            if not (np.isfinite(hours).all() and (np.diff(hours) >= 0).all()):
                hours = None
        return cls(distinct, np.bincount(group, returns) / counts, hours)

    @property
    def end(self) -> float:
        return float(self.frames[-1])

    def covers(self, frame: float) -> bool:
        return bool(self.frames[0] <= frame <= self.end)

    def return_at(self, frame: float) -> float:
        """Linear between evaluations, NaN outside them."""
        return float(np.interp(frame, self.frames, self.returns, left=np.nan, right=np.nan))

    def begins(self, other: "Curve") -> bool:
        """Whether `other` is this curve or a continuation, up to a spreadsheet's rounding."""
        length = len(self.frames)
        return np.array_equal(self.frames, other.frames[:length]) and np.allclose(
            self.returns, other.returns[:length], rtol=1e-6, atol=1e-6
        )


@dataclass(frozen=True, eq=False)
class Run:
    task: str
    seed: str
    curve: Curve
    source: Path
    # A run folder has a config. A curve file names its method, or else a path stands in for it.
    config: dict[str, Any] | None = None
    method: str | Path = ""
    run_id: str | None = None

    def __str__(self) -> str:
        return f"{self.task} seed {self.seed}"


@dataclass
class Method:
    name: str
    runs: list[Run]
    overrides: dict[str, Any] = field(default_factory=dict)

    def by_task(self) -> dict[str, list[Run]]:
        grouped: dict[str, list[Run]] = {}
        for run in sorted(self.runs, key=lambda run: run.task):
            grouped.setdefault(run.task, []).append(run)
        return grouped


def without_stragglers(runs: Sequence[Run]) -> list[Run]:
    """Drop runs under half the median length: one crash must not set the frame for all."""
    cutoff = np.median([run.curve.end for run in runs]) / 2
    return [run for run in runs if run.curve.end >= cutoff]


def listing(items: Iterable[object], most: int = 6) -> str:
    """Items for a message, cut short when there are many."""
    names = [str(item) for item in items]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
