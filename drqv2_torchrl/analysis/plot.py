"""Draw learning curves, the aggregate IQM curve, intervals and performance profiles."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from drqv2_torchrl.analysis import figures, stats
from drqv2_torchrl.analysis.cli import (
    bootstrap_of,
    build_parser,
    methods_of,
    print_notes,
    run_command,
    target_of,
)
from drqv2_torchrl.analysis.comparison import (
    MOST_POINTS,
    Axis,
    Band,
    Comparison,
    compare,
    describe_tasks,
    finished,
    summarise,
)
from drqv2_torchrl.analysis.figures import X_LABELS, Panel, Styles
from drqv2_torchrl.analysis.names import Metric
from drqv2_torchrl.analysis.notes import Notes
from drqv2_torchrl.analysis.runs import Method, Run
from drqv2_torchrl.errors import UserError

FIGURE_NAMES = ("curves", "iqm_curve", "intervals", "profiles")
SUFFIXES = (".png", ".pdf")
# A band is resampled at every point, and more than this does not change what the eye sees.
MOST_BAND_RESAMPLES = 2000


class Plotter:
    """The figures of one command, which share their colours, axis and notes."""

    def __init__(self, methods: list[Method], args: argparse.Namespace, notes: Notes) -> None:
        self.methods = methods
        self.notes = notes
        self.axis = Axis(args.x, args.frame[0] if args.frame else None)
        self.show_seeds: bool = args.seeds
        self.metric: Metric = args.metric
        self.target = target_of(args)
        self.styles: Styles = figures.method_styles([method.name for method in methods])
        self.bootstrap = bootstrap_of(args)
        resamples = min(args.resamples, MOST_BAND_RESAMPLES)
        self.band_bootstrap = replace(self.bootstrap, resamples=resamples)

    def figures(self) -> Iterator[tuple[str, Figure]]:
        yield "curves", self._task_curves()
        try:
            comparison = compare(self.methods, self.axis.last_frame, self.notes)
            comparison = comparison.on_common_tasks(self.notes)
        except UserError as error:
            self.notes.add("Only the curves per task are drawn", [str(error).rstrip(".")])
            return
        if figure := self._iqm_curve(comparison):
            yield "iqm_curve", figure
        yield "intervals", self._intervals(comparison)
        yield "profiles", self._profiles(comparison)

    def _band(self, by_task: dict[str, list[Run]], statistic: stats.Statistic) -> Band | None:
        band = summarise(list(by_task.values()), self.axis, statistic, self.band_bootstrap)
        return band and Band(band.x, band.estimate.within(*self.metric.limits(by_task)))

    def _task_curves(self) -> Figure:
        panels: dict[str, Panel] = {}
        for method in self.methods:
            untimed = (f"{method.name} on {r.task}" for r in method.runs if not self.axis.shows(r))
            self.notes.add("Not drawn for lack of wall-clock times", untimed)
            timed = Method(method.name, [run for run in method.runs if self.axis.shows(run)])
            for task, runs in timed.by_task().items():
                panel = panels.setdefault(task, Panel(task))
                last_frame = self.axis.last_frame or np.inf
                kept = [run for run in runs if run.curve.nearly_reaches(last_frame)]
                kept = kept or finished(runs, method)
                self.notes.add(
                    "The mean curves leave out runs that ended early",
                    (f"{method.name} on {run}" for run in runs if run not in kept),
                )
                if band := self._band({task: kept}, stats.mean):
                    panel.bands[method.name] = band
                if self.show_seeds or not band:
                    panel.single_runs[method.name] = [self.axis.points(r.curve) for r in runs]
        if not panels:
            raise UserError("--x hours needs an 'hour' or 'seconds' column, and no run has one")
        ordered = [panels[task] for task in sorted(panels)]
        return figures.curve_grid(ordered, self.styles, X_LABELS[self.axis.unit], self.metric.label)

    def _iqm_curve(self, comparison: Comparison) -> Figure | None:
        panel = Panel(describe_tasks(list(comparison.frames)))
        for method in comparison.methods:
            if all(map(self.axis.shows, method.runs)) and (
                band := self._band(method.by_task(), stats.iqm)
            ):
                panel.bands[method.name] = band
            else:
                kind = f"No IQM curve, as the runs share no range of {self.axis.unit}"
                self.notes.add(kind, [method.name])
        if not panel.bands:
            return None
        y_label = f"{self.metric.label} (IQM)"
        return figures.curve_grid([panel], self.styles, X_LABELS[self.axis.unit], y_label)

    def _intervals(self, comparison: Comparison) -> Figure:
        how = (self.bootstrap, self.metric, self.target)
        blocks = {
            change: {method.own_name: comparison.aggregates(method, *how) for method in rivals}
            for change, rivals in comparison.rivals.items()
        }
        styles = figures.method_styles(list(dict.fromkeys(m.own_name for m in self.methods)))
        return figures.interval_figure(blocks, styles, f"{self.metric.label} on {comparison.scope}")

    def _profiles(self, comparison: Comparison) -> Figure:
        scores = {m.name: list(comparison.scores(m).values()) for m in comparison.methods}
        pooled = np.concatenate([task for by_task in scores.values() for task in by_task])
        margin = 0.02 * (np.ptp(pooled) or 1)
        thresholds = np.linspace(min(0, pooled.min() - margin), pooled.max() + margin, MOST_POINTS)
        panel = Panel(comparison.scope)
        for name, by_task in scores.items():
            panel.bands[name] = Band(thresholds, self.band_bootstrap.profile(by_task, thresholds))
        return figures.curve_grid(
            [panel], self.styles, f"{self.metric.label} τ", "Share of runs above τ"
        )


def _write_figures(args: argparse.Namespace) -> None:
    if args.out.is_file():
        raise UserError(f"--out {args.out} is a file; name a folder")
    if len(set(args.frame or ())) > 1:
        raise UserError("figures are cut at one --frame")
    notes = Notes()
    plotter = Plotter(methods_of(args, notes), args, notes)
    with figures.paper_style():
        drawn = dict(plotter.figures())
        args.out.mkdir(parents=True, exist_ok=True)
        for name in FIGURE_NAMES:
            for path in (args.out / f"{name}{suffix}" for suffix in SUFFIXES):
                if name in drawn:
                    figures.save(drawn[name], path)
                    print(path)
                elif path.exists():
                    notes.add("From an earlier command, and not redrawn", [path])
    print_notes(notes)


def main(argv: Sequence[str] | None = None) -> None:
    parser = build_parser(__doc__)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="folder for the PNG and PDF files")
    add("--x", choices=X_LABELS, default="frames", help="the curves' x-axis (default: frames)")
    add("--seeds", action="store_true", help="also draw every single run")
    run_command(_write_figures, parser.parse_args(argv))
