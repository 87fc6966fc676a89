"""Draw learning curves, the aggregate IQM curve, intervals and performance profiles."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from drqv2_torchrl.analysis import figures, stats
from drqv2_torchrl.analysis.cli import build_parser, load_methods, print_notes, run_command
from drqv2_torchrl.analysis.comparison import (
    MOST_POINTS,
    Axis,
    Band,
    Comparison,
    compare,
    describe_tasks,
    summarise,
)
from drqv2_torchrl.analysis.figures import RETURN_LABEL, X_LABELS, Panel, Styles
from drqv2_torchrl.analysis.runs import Method, listing, without_stragglers
from drqv2_torchrl.errors import UserError

FIGURE_NAMES = ("curves", "iqm_curve", "intervals", "profiles")
SUFFIXES = (".png", ".pdf")
# A band is resampled at every point, and more than this does not change what the eye sees.
MOST_BAND_RESAMPLES = 2000


class Plotter:
    """The figures of one command, which share their colours, axis and notes."""

    def __init__(self, methods: list[Method], args: argparse.Namespace, notes: list[str]) -> None:
        self.methods = methods
        self.notes = notes
        self.axis = Axis(args.x, args.frame)
        self.show_seeds: bool = args.seeds
        self.target: float = args.target
        self.styles: Styles = figures.method_styles([method.name for method in methods])
        self.bootstrap = stats.Bootstrap(args.resamples, args.bootstrap_seed)
        self.band_bootstrap = stats.Bootstrap(
            min(args.resamples, MOST_BAND_RESAMPLES), args.bootstrap_seed
        )

    def figures(self) -> Iterator[tuple[str, Figure]]:
        yield "curves", self._task_curves()
        try:
            comparison = compare(self.methods, self.axis.last_frame, self.notes)
        except UserError as error:
            self.notes.append(f"Only the curves per task are drawn: {error}")
            return
        if figure := self._iqm_curve(comparison):
            yield "iqm_curve", figure
        aggregates = {
            method.name: self.bootstrap.aggregates(comparison.scores(method), self.target)
            for method in comparison.methods
        }
        yield "intervals", figures.interval_figure(aggregates, self.styles, comparison.scope)
        yield "profiles", self._profiles(comparison)

    def _task_curves(self) -> Figure:
        panels: dict[str, Panel] = {}
        for method in self.methods:
            if untimed := [run for run in method.runs if not self.axis.shows(run)]:
                self.notes.append(
                    f"{method.name}: not drawn for lack of wall-clock times: {listing(untimed, 3)}."
                )
            timed = Method(method.name, [run for run in method.runs if self.axis.shows(run)])
            stragglers = []
            for task, runs in timed.by_task().items():
                panel = panels.setdefault(task, Panel(task))
                last_frame = self.axis.last_frame or np.inf
                kept = [r for r in runs if r.curve.end >= last_frame] or without_stragglers(runs)
                stragglers += [run for run in runs if run not in kept]
                band = summarise([kept], self.axis, stats.mean, self.band_bootstrap)
                if band:
                    panel.bands[method.name] = band
                if self.show_seeds or not band:
                    panel.single_runs[method.name] = [self.axis.points(r.curve) for r in runs]
            if stragglers:
                self.notes.append(
                    f"{method.name}: the mean curves leave out runs that ended early: "
                    f"{listing(stragglers)}."
                )
        if not panels:
            raise UserError("--x hours needs an 'hour' or 'seconds' column, and no run has one")
        ordered = [panels[task] for task in sorted(panels)]
        return figures.curve_grid(ordered, self.styles, X_LABELS[self.axis.unit], RETURN_LABEL)

    def _iqm_curve(self, comparison: Comparison) -> Figure | None:
        panel = Panel(describe_tasks(list(comparison.frames)))
        for method in comparison.methods:
            by_task = list(method.by_task().values())
            if all(map(self.axis.shows, method.runs)) and (
                band := summarise(by_task, self.axis, stats.iqm, self.band_bootstrap)
            ):
                panel.bands[method.name] = band
            else:
                self.notes.append(
                    f"{method.name} has no IQM curve: its runs share no range of {self.axis.unit}."
                )
        if not panel.bands:
            return None
        x_label = X_LABELS[self.axis.unit]
        return figures.curve_grid([panel], self.styles, x_label, "IQM of episode return")

    def _profiles(self, comparison: Comparison) -> Figure:
        scores = {method.name: comparison.scores(method) for method in comparison.methods}
        pooled = np.concatenate([task for by_task in scores.values() for task in by_task])
        margin = 0.02 * (np.ptp(pooled) or 1)
        thresholds = np.linspace(min(0, pooled.min() - margin), pooled.max() + margin, MOST_POINTS)
        panel = Panel(comparison.scope)
        for name, by_task in scores.items():
            panel.bands[name] = Band(thresholds, self.band_bootstrap.profile(by_task, thresholds))
        return figures.curve_grid(
            [panel], self.styles, f"{RETURN_LABEL} τ", "Share of runs above τ"
        )


def _write_figures(args: argparse.Namespace) -> None:
    if args.out.is_file():
        raise UserError(f"--out {args.out} is a file; name a folder")
    notes: list[str] = []
    plotter = Plotter(load_methods(args, notes), args, notes)
    with figures.paper_style():
        drawn = dict(plotter.figures())
        args.out.mkdir(parents=True, exist_ok=True)
        for name in FIGURE_NAMES:
            for path in (args.out / f"{name}{suffix}" for suffix in SUFFIXES):
                if name in drawn:
                    figures.save(drawn[name], path)
                    print(path)
                elif path.exists():
                    notes.append(f"{path} is from an earlier command and was not redrawn.")
    print_notes(notes)


def main(argv: Sequence[str] | None = None) -> None:
    parser = build_parser(__doc__)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="folder for the PNG and PDF files")
    add("--x", choices=X_LABELS, default="frames", help="the curves' x-axis (default: frames)")
    add("--seeds", action="store_true", help="also draw every single run")
    run_command(_write_figures, parser.parse_args(argv))
