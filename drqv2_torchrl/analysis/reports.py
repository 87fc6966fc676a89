"""What the tables say: aggregates, each task's mean, or how long a score took to reach."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from drqv2_torchrl.analysis.comparison import Comparison, finished
from drqv2_torchrl.analysis.formats import Report, TextTable
from drqv2_torchrl.analysis.names import Metric
from drqv2_torchrl.analysis.notes import Notes
from drqv2_torchrl.analysis.runs import Method, Run
from drqv2_torchrl.analysis.stats import INTERVALS, METRICS, Bootstrap, Estimate, mean

ABSENT = "-"


@dataclass
class Reporter:
    metric: Metric
    bootstrap: Bootstrap
    target: float | None
    notes: Notes

    def aggregates(self, comparisons: Sequence[Comparison]) -> Report:
        """For each frame, the methods on the tasks that they all have."""
        report = Report()
        for comparison in (each.on_common_tasks(self.notes) for each in comparisons):
            records = self._records(comparison)
            gap = "" if self.target is None else f" The optimality gap is to {self.target:g}."
            report.blocks.append(self._caption(f"{self.metric.label} on {comparison.scope}") + gap)
            report.blocks += self._aggregate_tables(records)
            report.sheet += (self._aggregate_row(record, records) for record in records)
            report.records += records
        return report

    def per_task(self, comparisons: Sequence[Comparison]) -> Report:
        """Every task that any method has, with a block of rows for each frame."""
        report = Report()
        methods = list(dict.fromkeys(m.name for each in comparisons for m in each.methods))
        rows = [["Task", "Frame", *methods]]
        for comparison in comparisons:
            records = {record["method"]: record for record in self._task_records(comparison)}
            report.records += records.values()
            cells = [records.get(name, {"tasks": {}}) for name in methods]
            for task, frame in comparison.frames.items():
                found = [record["tasks"].get(task, {}) for record in cells]
                rows.append([task, f"{frame:,}", *(self._cell(each, "mean", "") for each in found)])
                report.sheet.append(_sheet_row({"task": task, "frame": frame}, methods, found))
            if len(common := comparison.common_tasks) > 1:
                frame_text = f"{comparison.single_frame:,}" if comparison.single_frame else ""
                for metric in ("mean", "iqm"):
                    overall = (self._cell(record, metric, _prefix(metric)) for record in cells)
                    rows.append([f"{METRICS[metric]} of {len(common)} tasks", frame_text, *overall])
        report.blocks = [self._caption(f"{self.metric.label}, mean over seeds"), TextTable(rows)]
        return report

    def reaching(self, methods: Sequence[Method], goals: dict[str, float], last: float) -> Report:
        """When the median seed first scored each task's goal, by frame `last`."""
        report, rows = Report(), [["Task", "Method", "Score", "Seeds", "Frames", "Minutes"]]
        records: dict[str, dict[str, Any]] = {method.name: {} for method in methods}
        for task, goal in sorted(goals.items()):
            for method in methods:
                if not (runs := [run for run in method.runs if run.task == task]):
                    continue
                name = method.name
                found = records[name][task] = self._reach(method, runs, goal, last)
                report.sheet.append({"task": task, "method": name, **found})
                frames, minutes = found["frames"], found["minutes"]
                rows.append(
                    [
                        *(task, name, f"{goal:g}", f"{found['reached']} of {found['runs']}"),
                        ABSENT if frames is None else f"{frames:,.0f}",
                        ABSENT if minutes is None else f"{minutes:,.1f}",
                    ]
                )
        report.records = [
            {"method": name, "metric": self.metric.name, "tasks": tasks}
            for name, tasks in records.items()
        ]
        caption = (
            f"{self.metric.label}: how many seeds reach a score, and when the median one does."
        )
        report.blocks = [caption, TextTable(rows, text_columns=2)]
        return report

    def _reach(self, method: Method, runs: list[Run], goal: float, last: float) -> dict[str, Any]:
        firsts, complete = [], finished(runs, method)
        for run in runs:
            curve = run.curve
            hits = np.flatnonzero((curve.scores >= goal) & (curve.frames <= last))
            hours = np.full_like(curve.frames, np.nan) if curve.hours is None else curve.hours
            firsts.append(
                (curve.frames[hits[0]], 60 * hours[hits[0]]) if len(hits) else (np.inf,) * 2
            )
            if not len(hits) and (run not in complete or run.is_finished is False):
                kind = "Unfinished runs that count as not reaching the score"
                self.notes.add(kind, [f"{method.name} on {run}"])
        frames, minutes = (float(m) if np.isfinite(m) else None for m in np.median(firsts, axis=0))
        reached = sum(math.isfinite(frame) for frame, _ in firsts)
        counts = {"score": goal, "runs": len(runs), "reached": reached}
        return counts | {"frames": frames, "minutes": minutes}

    def _records(self, comparison: Comparison) -> list[dict[str, Any]]:
        improvements: dict[tuple[str, str], Estimate] = {}
        for rivals in comparison.rivals.values():
            scores = {method.name: list(comparison.scores(method).values()) for method in rivals}
            improvements |= self.bootstrap.improvements(scores)
        records = []
        for method in comparison.methods:
            record = self._record(comparison, method)
            found = comparison.aggregates(method, self.bootstrap, self.metric, self.target)
            for metric, estimate in found.items():
                record |= _fields(estimate, metric, _prefix(metric))
            for (name, other), estimate in improvements.items():
                if name == method.name:
                    record["improvement_over"][other] = _fields(estimate, "probability", "")
            records.append(record)
        return records

    def _record(self, comparison: Comparison, method: Method) -> dict[str, Any]:
        """With its statistics still unknown."""
        return {
            "method": method.name,
            **dict.fromkeys(key for m in METRICS for key in _keys(m, _prefix(m))),
            "runs": len(method.runs),
            "frame": comparison.single_frame,
            "tasks": {
                task: {"frame": comparison.frames[task], "runs": len(runs)}
                for task, runs in method.by_task().items()
            },
            "metric": self.metric.name,
            "interval": self.bootstrap.interval,
            "overrides": method.overrides,
            "improvement_over": {},
        }

    def _task_records(self, comparison: Comparison) -> Iterable[dict[str, Any]]:
        own = [self._record(comparison, method) for method in comparison.methods]
        has_common = comparison.common_tasks
        records = self._records(comparison.on_common_tasks(self.notes)) if has_common else own
        for method, record, whole in zip(comparison.methods, records, own, strict=True):
            for task, scores in comparison.scores(method).items():
                estimate = self.bootstrap.estimate(mean, [scores])
                estimate = estimate.within(*self.metric.limits([task]))
                whole["tasks"][task] |= _fields(estimate, "mean", "")
            yield record | {"tasks": whole["tasks"]}

    def _caption(self, what: str) -> str:
        how = f"{INTERVALS[self.bootstrap.interval]} ({self.bootstrap.resamples:,} resamples)"
        return f"{what}, with 95% {how}."

    def _aggregate_tables(self, records: list[dict[str, Any]]) -> list[TextTable]:
        metrics = [metric for metric in METRICS if records[0][metric] is not None]
        rows = [["Method", "Runs", *(METRICS[metric] for metric in metrics)]] + [
            [each["method"], str(each["runs"]), *(self._cell(each, m, _prefix(m)) for m in metrics)]
            for each in records
        ]
        pairs = [["Method", "Improves on", "Probability"]] + [
            [each["method"], name, _cell(each["improvement_over"][name], "probability", "", 2)]
            for index, each in enumerate(records)
            for name in (other["method"] for other in records[index + 1 :])
            if name in each["improvement_over"]
        ]
        return [TextTable(rows), *([TextTable(pairs, text_columns=2)] if len(pairs) > 1 else [])]

    def _aggregate_row(self, record: dict[str, Any], records: list[dict[str, Any]]) -> Any:
        statistics = (key for metric in METRICS for key in _keys(metric, _prefix(metric)))
        row = {key: record[key] for key in ("method", *statistics, "runs")}
        row |= {"tasks": len(record["tasks"]), "frame": record["frame"]}
        for other in (each["method"] for each in records if len(records) > 1):
            columns = [f"improvement_over{end}:{other}" for end in ("", "_ci_low", "_ci_high")]
            values = record["improvement_over"].get(other, {}).values() or [None] * 3
            row.update(zip(columns, values, strict=True))
        return row

    def _cell(self, fields: dict[str, Any], name: str, prefix: str) -> str:
        if (value := fields.get(name)) is None:
            return ABSENT
        # A loss may be far below 1, and then keeps three significant digits.
        is_small = self.metric.best is None and 0 < abs(value) < 1
        decimals = 2 - math.floor(math.log10(abs(value))) if is_small else 2
        return _cell(fields, name, prefix, decimals)


def _prefix(metric: str) -> str:
    return "" if metric == "iqm" else f"{metric}_"


def _keys(name: str, prefix: str) -> tuple[str, str, str]:
    return name, f"{prefix}ci_low", f"{prefix}ci_high"


def _fields(estimate: Estimate, name: str, prefix: str) -> dict[str, float | None]:
    values = (None if np.isnan(value) else float(value) for value in estimate)
    return dict(zip(_keys(name, prefix), values, strict=True))


def _cell(fields: dict[str, Any], name: str, prefix: str, decimals: int) -> str:
    value, low, high = (fields[key] for key in _keys(name, prefix))
    interval = "" if low is None else f" [{low:.{decimals}f}, {high:.{decimals}f}]"
    return f"{value:.{decimals}f}{interval}"


def _sheet_row(first: dict[str, Any], methods: list[str], found: list[dict[str, Any]]) -> Any:
    return first | {
        f"{key}:{name}": fields.get(key)
        for name, fields in zip(methods, found, strict=True)
        for key in ("mean", "ci_low", "ci_high", "runs")
    }
