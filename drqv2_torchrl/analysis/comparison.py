"""Score the methods on the same tasks: at one frame, saying what that leaves out, or as curves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from drqv2_torchrl.analysis.runs import (
    Curve,
    Floats,
    Method,
    Run,
    counted,
    listing,
    without_stragglers,
)
from drqv2_torchrl.analysis.stats import Bootstrap, Estimate, Statistic
from drqv2_torchrl.errors import UserError

# Below this, percentile intervals are clearly too narrow (docs/analysis.md has the coverage).
FEW_RUNS = 5

MOST_POINTS = 150


@dataclass
class Comparison:
    frames: dict[str, int]  # the frame at which each task is scored
    methods: list[Method]  # holding only the runs that are scored

    def scores(self, method: Method) -> list[Floats]:
        """One array per task, sorted so that intervals do not depend on the order of the input."""
        return [
            np.sort([run.curve.return_at(self.frames[task]) for run in runs])
            for task, runs in method.by_task().items()
        ]

    @property
    def single_frame(self) -> int | None:
        distinct = set(self.frames.values())
        return distinct.pop() if len(distinct) == 1 else None

    @property
    def scope(self) -> str:
        first, last = min(self.frames.values()), max(self.frames.values())
        if first == last:
            return f"{describe_tasks(list(self.frames))} at frame {first:,}"
        return f"{len(self.frames)} tasks, each at its last common frame ({first:,} to {last:,})"


def describe_tasks(tasks: Sequence[str]) -> str:
    return tasks[0] if len(tasks) == 1 else f"{len(tasks)} tasks"


def compare(methods: Sequence[Method], frame: int | None, notes: list[str]) -> Comparison:
    """Compare at `frame`, or else on each task at the last frame that its runs all reached."""
    frames = _last_common_frames(methods) if frame is None else {}

    def frame_for(run: Run) -> int:
        return frames[run.task] if frame is None else frame

    scored = []
    for method in methods:
        runs = [run for run in method.runs if run.curve.covers(frame_for(run))]
        if runs:
            scored.append(Method(method.name, runs, method.overrides))
        else:
            notes.append(f"{method.name} is left out: {_span(method.runs)}.")
    if not scored:
        everything = [run for method in methods for run in method.runs]
        wanted = "a common frame" if frame is None else f"frame {frame:,}"
        raise UserError(f"no run has a result at {wanted}: {_span(everything)}")

    tasks = _common_tasks(scored, notes)
    reached = {run.task for method in scored for run in method.runs}
    if unreached := sorted({run.task for method in methods for run in method.runs} - reached):
        notes.append(f"No run has a result at the frame compared on {', '.join(unreached)}.")
    offered = {method.name: method.runs for method in methods}
    for method in scored:
        short = [run for run in offered[method.name] if not run.curve.covers(frame_for(run))]
        if short:
            notes.append(
                f"{method.name}: left out {counted(len(short), 'run')} with no result at the "
                f"frame compared: {listing(_extent(run, frame_for(run)) for run in short)}."
            )
        method.runs = [run for run in method.runs if run.task in tasks]
    notes.extend(_interval_notes(scored))
    return Comparison({run.task: frame_for(run) for run in scored[0].runs}, scored)


def _last_common_frames(methods: Sequence[Method]) -> dict[str, int]:
    ends: dict[str, list[int]] = {}
    for method in methods:
        for task, runs in method.by_task().items():
            end = min(int(run.curve.end) for run in without_stragglers(runs))
            ends.setdefault(task, []).append(end)
    # A method that has only just started would have everything compared untrained.
    return {task: min(filter(None, frames), default=0) for task, frames in ends.items()}


def _common_tasks(methods: Sequence[Method], notes: list[str]) -> set[str]:
    covered = {method.name: set(method.by_task()) for method in methods}
    common = set.intersection(*covered.values())
    if not common:
        coverage = "; ".join(f"{name} has {listing(sorted(t), 3)}" for name, t in covered.items())
        raise UserError(
            f"no task has results for every method ({coverage}). Narrow with --method or --tasks."
        )
    if others := sorted(set.union(*covered.values()) - common):
        notes.append(
            f"The methods cover different tasks and are compared on the {len(common)} they have "
            f"in common: {', '.join(sorted(common))}. Left out: {', '.join(others)}."
        )
    return common


def _span(runs: Sequence[Run]) -> str:
    first = min(run.curve.frames[0] for run in runs)
    last = max(run.curve.end for run in runs)
    return f"evaluations go from frame {first:,.0f} to {last:,.0f} and are never extrapolated"


def _extent(run: Run, frame: int) -> str:
    if run.curve.end < frame:
        return f"{run} (ends at {run.curve.end:,.0f})"
    return f"{run} (starts at {run.curve.frames[0]:,.0f})"


def _interval_notes(methods: Sequence[Method]) -> Iterator[str]:
    unseeded, few = [], []
    for method in methods:
        counts = {task: len(runs) for task, runs in method.by_task().items()}
        single = [task for task, count in counts.items() if count == 1]
        if len(single) == len(counts):
            unseeded.append(method.name)
        elif single:
            yield (
                f"{method.name} has one seed on {listing(single)}, "
                "so its intervals miss the variation there."
            )
        elif min(counts.values()) < FEW_RUNS:
            few.append(method.name)
    if unseeded:
        yield f"No interval for {listing(unseeded)}: one seed per task leaves nothing to resample."
    if few:
        yield f"With under {FEW_RUNS} seeds on a task, intervals are too narrow: {listing(few)}."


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
