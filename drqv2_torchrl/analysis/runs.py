"""One run's learning curve, and runs arranged by method and task."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

NEARLY = 98  # percent of a frame, from which a run's last score stands for that frame's


@dataclass(frozen=True, eq=False)
class Curve:
    """Scores at strictly increasing frames, with the wall-clock time where it is known."""

    frames: Floats
    scores: Floats
    hours: Floats | None = None

    @classmethod
    def from_rows(cls, frames: Floats, scores: Floats, hours: Floats | None = None) -> Curve:
        """Sort the rows, and average those that share a frame."""
        if not (frames[1:] > frames[:-1]).all():
            frames, group, counts = np.unique(frames, return_inverse=True, return_counts=True)
            scores = np.bincount(group, scores) / counts
            hours = None if hours is None else np.bincount(group, hours) / counts
        is_timed = hours is not None and np.isfinite(hours).all() and (np.diff(hours) >= 0).all()
        return cls(frames, scores, hours if is_timed else None)

    @property
    def end(self) -> float:
        return float(self.frames[-1])

    def nearly_reaches(self, frame: float) -> bool:
        return 100 * self.end >= NEARLY * frame

    @property
    def unlogged_frames(self) -> float:
        """How far a run may have gone past its end, if its points are episodes of any length."""
        gaps = np.diff(self.frames[-6:])
        return 2 * float(gaps.max()) if len(gaps) == 5 and len(set(gaps)) > 3 else 0.0

    def covers(self, frame: float) -> bool:
        return bool(self.frames[0] <= frame) and self.nearly_reaches(frame)

    def score_at(self, frame: float) -> float:
        """Linear between evaluations, for a frame that it `covers`."""
        return float(np.interp(frame, self.frames, self.scores))

    def begins(self, other: Curve) -> bool:
        """Whether `other` is this curve or a continuation, up to a spreadsheet's rounding."""
        length = len(self.frames)
        return np.array_equal(self.frames, other.frames[:length]) and np.allclose(
            self.scores, other.scores[:length], rtol=1e-6, atol=1e-6
        )


UNREAD = Curve(np.zeros(1), np.full(1, np.nan))


@dataclass(eq=False)
class Run:
    task: str
    seed: str
    curve: Curve
    source: Path
    method: str | Path = ""
    """The name that its file gives. Without one, a path stands in."""
    observes: str | None = None
    layout: tuple[str, ...] = ()
    """How its file names frames and scores. Files that differ in it come from other programs."""
    fault: str | None = None
    """Why its curve is `UNREAD`. That stops a command only if the run is asked for."""
    remarks: list[tuple[str, str]] = field(default_factory=list)
    """A kind and a case for each note that is due if the run is used."""
    foreign_config: dict[str, Any] | None = None
    """The learning settings in another project's run folder."""
    is_finished: bool | None = None
    """Known where a config states the budget."""
    # Only this package's run folders have the rest.
    config: dict[str, Any] | None = None
    run_id: str | None = None

    def __str__(self) -> str:
        return f"{self.task} seed {self.seed}"


@dataclass
class Method:
    name: str
    runs: list[Run]
    overrides: dict[str, Any] = field(default_factory=dict)
    shared_name: str | None = None
    """What its files call it, where that name covers other experiments too."""
    change: str = ""
    """The visual change that it was scored under, which then ends its name."""

    @property
    def own_name(self) -> str:
        return self.name.removesuffix(f", {self.change}") if self.change else self.name

    def by_task(self) -> dict[str, list[Run]]:
        return grouped(sorted(self.runs, key=lambda run: run.task), lambda run: run.task)


def grouped[Key: Hashable, T](items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups: dict[Key, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
