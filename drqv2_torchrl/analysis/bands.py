"""Learning curves of several runs, summarised on a shared axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drqv2_torchrl.analysis.runs import Curve, Floats, Run
from drqv2_torchrl.analysis.stats import Bootstrap, Estimate, Statistic

MOST_POINTS = 150


@dataclass(frozen=True)
class Axis:
    """What curves are drawn against, and the frame at which they are cut."""

    unit: str = "frames"  # or "hours"
    last_frame: int | None = None

    def shows(self, run: Run) -> bool:
        return self.unit == "frames" or run.curve.hours is not None

    def points(self, curve: Curve) -> tuple[Floats, Floats]:
        frames = curve.frames
        if self.last_frame is not None and curve.end > self.last_frame:
            frames = frames[frames < self.last_frame]
            if curve.covers(self.last_frame):
                frames = np.append(frames, self.last_frame)
        returns = np.interp(frames, curve.frames, curve.returns)
        if self.unit == "frames":
            return frames, returns
        assert curve.hours is not None
        return np.interp(frames, curve.frames, curve.hours), returns


@dataclass
class Band:
    x: Floats
    estimate: Estimate


def summarise(
    by_task: Sequence[Sequence[Run]], axis: Axis, statistic: Statistic, bootstrap: Bootstrap
) -> Band | None:
    """The statistic over the stretch that every run covers, so that it never changes its runs."""
    tasks = [[axis.points(run.curve) for run in runs] for runs in by_task]
    xs = [x for task in tasks for x, _ in task]
    if not all(len(x) for x in xs):
        return None
    start, end = max(x[0] for x in xs), min(x[-1] for x in xs)
    if start > end:
        return None
    grid = np.unique(np.concatenate(xs))
    grid = grid[(grid >= start) & (grid <= end)]
    if len(grid) > MOST_POINTS:
        grid = np.linspace(start, end, MOST_POINTS)
    scores = [np.stack([np.interp(grid, x, y) for x, y in task], axis=-1) for task in tasks]
    return Band(grid, bootstrap.estimate(statistic, scores))
