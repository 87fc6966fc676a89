"""Score the methods on the same tasks: at one frame, saying what that leaves out, or as curves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drqv2_torchrl.analysis.names import Metric
from drqv2_torchrl.analysis.notes import Notes, listing
from drqv2_torchrl.analysis.runs import NEARLY, Curve, Floats, Method, Run, grouped
from drqv2_torchrl.analysis.stats import Bootstrap, Estimate, Statistic
from drqv2_torchrl.errors import UserError

MOST_POINTS = 150
_LOOSELY = 0.9  # Runs that each end somewhere else are finished from this share of the longest.


@dataclass
class Comparison:
    frames: dict[str, int]  # the frame at which each task is scored
    methods: list[Method]  # holding only the runs that are scored

    def scores(self, method: Method) -> dict[str, Floats]:
        """By task, and sorted so that intervals do not depend on the order of the input."""
        return {
            task: np.sort([run.curve.score_at(self.frames[task]) for run in runs])
            for task, runs in method.by_task().items()
        }

    def aggregates(
        self, method: Method, bootstrap: Bootstrap, metric: Metric, target: float | None
    ) -> dict[str, Estimate]:
        found = bootstrap.aggregates(list(self.scores(method).values()), target)
        least, most = metric.limits(self.frames)
        limits = {} if target is None else {"optimality_gap": (0, max(target - least, 0))}
        return {name: found[name].within(*limits.get(name, (least, most))) for name in found}

    @property
    def rivals(self) -> dict[str, list[Method]]:
        """By visual change, since only methods that faced the same one can be compared."""
        return grouped(self.methods, lambda method: method.change)

    @property
    def common_tasks(self) -> set[str]:
        return set.intersection(*({run.task for run in each.runs} for each in self.methods))

    def on_common_tasks(self, notes: Notes) -> Comparison:
        if not (common := self.common_tasks):
            coverage = "; ".join(f"{m.name} has {listing(m.by_task(), 3)}" for m in self.methods)
            raise UserError(
                f"no task has results for every method ({coverage}). "
                "Narrow with --method or --tasks, or see each task with drqv2-iqm --per-task."
            )
        notes.add(
            "Left out of the aggregates, as not every method has them",
            sorted(self.frames.keys() - common),
        )
        methods = [replace(m, runs=[r for r in m.runs if r.task in common]) for m in self.methods]
        for method in methods:
            single = [task for task, runs in method.by_task().items() if len(runs) == 1]
            if len(single) == len(common):
                notes.add(
                    "No interval, as one seed per task leaves nothing to resample", [method.name]
                )
            else:
                kind = "Intervals miss the variation where there is one seed"
                notes.add(kind, (f"{method.name} on {task}" for task in single))
        return Comparison({task: self.frames[task] for task in sorted(common)}, methods)

    @property
    def single_frame(self) -> int | None:
        distinct = set(self.frames.values())
        return distinct.pop() if len(distinct) == 1 else None

    @property
    def scope(self) -> str:
        first, last = min(self.frames.values()), max(self.frames.values())
        if first == last:
            return f"{describe_tasks(list(self.frames))} at frame {first:,}"
        return f"{len(self.frames)} tasks, each where its runs end (frame {first:,} to {last:,})"


def describe_tasks(tasks: Sequence[str]) -> str:
    return tasks[0] if len(tasks) == 1 else f"{len(tasks)} tasks"


def compare(methods: Sequence[Method], frame: int | None, notes: Notes) -> Comparison:
    """Score every task at `frame`, or else where its finished runs end."""
    tasks = {run.task for method in methods for run in method.runs}
    frames = _final_frames(methods) if frame is None else dict.fromkeys(tasks, frame)
    where = "where the finished runs end (--frame chooses)" if frame is None else "at the frame"
    scored = []
    for method in methods:
        runs = []
        for run in method.runs:
            if run.task in frames and run.curve.covers(frames[run.task]):
                runs.append(run)
                if run.curve.end < frames[run.task]:
                    kind = (
                        f"A last score within {100 - NEARLY}% of the frame stands for that frame's"
                    )
                    notes.add(kind, [f"{method.name} on {run.task} ({run.curve.end:,.0f})"])
                elif frame is None and NEARLY * run.curve.end > 100 * frames[run.task]:
                    kind = "Scored before their end, as other runs are shorter (--frame chooses)"
                    notes.add(kind, [f"{method.name} on {run.task}"])
            else:
                case = f"{method.name} on {run} ({_span([run])})"
                notes.add(f"Left out for having no result {where}", [case])
        if runs:
            scored.append(replace(method, runs=runs))
    if not scored:
        everything = [run for method in methods for run in method.runs]
        wanted = "a common frame" if frame is None else f"frame {frame:,}"
        raise UserError(
            f"no run has a result at {wanted}: evaluations go from {_span(everything)} "
            "and are never extrapolated"
        )
    notes.add("Returns are not comparable where episode_frames differs", _unlike_lengths(scored))
    reached = sorted({run.task for method in scored for run in method.runs})
    return Comparison({task: frames[task] for task in reached}, scored)


def _unlike_lengths(methods: Sequence[Method]) -> list[str]:
    runs = [run for method in methods for run in method.runs]
    limits = {(run.task, run.config.get("episode_frames")) for run in runs if run.config}
    return sorted(task for task, count in Counter(task for task, _ in limits).items() if count > 1)


def _final_frames(methods: Sequence[Method]) -> dict[str, int]:
    """Run folders that are still training have a say only if none has finished."""
    any_finished = any(run.is_finished for method in methods for run in method.runs)
    ends: dict[str, list[int]] = {}
    for method in methods:
        for task, runs in method.by_task().items():
            if not any_finished or any(run.is_finished is not False for run in runs):
                end = min(int(run.curve.end) for run in finished(runs, method))
                ends.setdefault(task, []).append(end)
    # A method that has only just started would have everything compared untrained.
    return {task: min(filter(None, frames), default=0) for task, frames in ends.items()}


def finished(runs: Sequence[Run], method: Method) -> list[Run]:
    """Of the method's `runs` of one task, those that ran their course or came as far.

    A run folder states its budget. Otherwise it is the end that most of the method's runs share.
    """
    if ends := [run.curve.end for run in runs if run.is_finished]:
        least = min(end for end in ends if end >= np.median(ends) / 2)  # but not a brief trial's
        return [run for run in runs if run.curve.end >= least]
    own, every = (np.sort([run.curve.end for run in each]) for each in (runs, method.runs))
    nearby = np.searchsorted(100 * every, NEARLY * own)
    agreeing = np.searchsorted(every, own, "right") - nearby
    agreeing[(own == 0) | (own < np.median(own) / 2)] = 0  # Runs often crash early together.
    usual = len(own) - 1 - agreeing[::-1].argmax()
    least = every[nearby[usual]] if agreeing[usual] > 1 else _LOOSELY * own[-1]
    return [
        run
        for run in runs
        if run.curve.end >= least or run.curve.end + run.curve.unlogged_frames >= least
    ]


def _span(runs: Sequence[Run]) -> str:
    first = min(run.curve.frames[0] for run in runs)
    return f"frame {first:,.0f} to {max(run.curve.end for run in runs):,.0f}"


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
        scores = np.interp(frames, curve.frames, curve.scores)
        if self.unit == "frames":
            return frames, scores
        assert curve.hours is not None
        return np.interp(frames, curve.frames, curve.hours), scores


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
