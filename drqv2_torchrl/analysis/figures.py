"""Draw the figures. They are built without pyplot, so no display or global state is involved."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from drqv2_torchrl.analysis.comparison import Band
from drqv2_torchrl.analysis.runs import Floats
from drqv2_torchrl.analysis.stats import METRICS, Estimate

# Okabe and Ito's colour-blind safe palette, without the yellow that fades on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
X_LABELS = {"frames": "Environment frames", "hours": "Wall-clock time (hours)"}
NAME_WIDTH = 44  # characters per line
PAPER_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names are the user's text
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "savefig.dpi": 200,
    "savefig.bbox": "tight",
}

Styles = dict[str, dict[str, Any]]
Aggregates = dict[str, dict[str, Estimate]]  # by method, and then by metric


@dataclass
class Panel:
    """One set of axes: each method's band, and the single runs drawn behind it."""

    title: str
    bands: dict[str, Band] = field(default_factory=dict)
    single_runs: dict[str, list[tuple[Floats, Floats]]] = field(default_factory=dict)


@contextmanager
def paper_style() -> Iterator[None]:
    """Figures are both built and saved inside this, because ticks are made while saving."""
    with matplotlib.rc_context(PAPER_STYLE):
        yield


def method_styles(names: Sequence[str]) -> Styles:
    return {
        name: {
            "color": COLOURS[index % len(COLOURS)],
            "linestyle": DASHES[index // len(COLOURS) % len(DASHES)],
        }
        for index, name in enumerate(names)
    }


def save(figure: Figure, path: Path) -> None:
    # Without a date, the same data gives the same file.
    figure.savefig(path, metadata={"CreationDate": None} if path.suffix == ".pdf" else None)


def curve_grid(panels: Sequence[Panel], styles: Styles, x_label: str, y_label: str) -> Figure:
    columns = len(panels) if len(panels) <= 3 else min(6, math.ceil(math.sqrt(len(panels))))
    columns = next((c for c in range(columns, 7) if len(panels) % c == 0), columns)
    rows = math.ceil(len(panels) / columns)
    width, height = (5.0, 3.3) if len(panels) == 1 else (2.3 * columns + 0.3, 1.8 * rows + 0.4)
    figure = Figure(layout="constrained")
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        _draw_panel(axes, panel, styles)
        axes.set_title(textwrap.fill(panel.title, NAME_WIDTH if len(panels) == 1 else 26))
        axes.xaxis.set_major_locator(MaxNLocator(6 if len(panels) == 1 else 4, steps=[1, 2, 5, 10]))
        if x_label == X_LABELS["frames"]:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if index + columns >= len(panels):
            axes.set_xlabel(x_label)
        if index % columns == 0:
            axes.set_ylabel(y_label)
    drawn = [n for n in styles if any(n in p.bands or n in p.single_runs for p in panels)]
    figure.set_size_inches(width, height + _add_legend(figure, drawn, styles, width))
    return figure


def _draw_panel(axes: Axes, panel: Panel, styles: Styles) -> None:
    for name, runs in panel.single_runs.items():
        for x, y in runs:
            axes.plot(x, y, linewidth=0.6, alpha=0.4, marker=_marker(x), **styles[name])
    for name, band in panel.bands.items():
        value, low, high = band.estimate
        if band.estimate.has_interval:
            axes.fill_between(band.x, low, high, color=styles[name]["color"], alpha=0.2, lw=0)
        axes.plot(band.x, value, linewidth=1.4, marker=_marker(band.x), **styles[name])
    axes.update_datalim(
        [(0, 0)], updatex=False
    )  # or noise around a return of 1 looks like learning
    axes.margins(x=0.01)


def _marker(x: Floats) -> str:
    return "o" if len(x) == 1 else ""  # a line through one point is invisible


def _wrap(name: str) -> str:
    return textwrap.fill(name, NAME_WIDTH, break_on_hyphens=False)


def _add_legend(figure: Figure, names: Sequence[str], styles: Styles, width: float) -> float:
    """Add a legend below the axes and return the height it needs, in inches."""
    labels = [_wrap(name) for name in names]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    columns = max(1, min(len(names), int(width / (0.6 + 0.075 * longest))))
    handles = [Line2D([], [], linewidth=2, **styles[name]) for name in names]
    legend = figure.legend(handles, ["-"] * len(names), loc="outside lower center", ncols=columns)
    # Set afterwards, because some matplotlib versions hide labels that start with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    return legend.get_window_extent().height / figure.dpi


def interval_figure(blocks: dict[str, Aggregates], styles: Styles, caption: str) -> Figure:
    """A row of panels for each named block, and a column for each metric."""
    labels = [_wrap(name) for block in blocks.values() for name in block]
    row_height = 0.15 + 0.15 * max(label.count("\n") + 1 for label in labels)
    width = 8 + 0.075 * min(NAME_WIDTH, max(map(len, labels)))
    figure = Figure((width, 0.9 + row_height * len(labels)), layout="constrained")
    metrics = next(estimates for block in blocks.values() for estimates in block.values())
    heights = [len(block) for block in blocks.values()]
    grid = figure.subplots(
        len(blocks), len(metrics), sharex="col", sharey="row", squeeze=False, height_ratios=heights
    )
    for panels, (title, block) in zip(grid, blocks.items(), strict=True):
        for axes, metric in zip(panels, metrics, strict=True):
            _draw_intervals(axes, {name: block[name][metric] for name in block}, styles)
        panels[0].set_yticks(range(len(block)), [_wrap(name) for name in block])
        panels[0].set_ylim(len(block) - 0.4, -0.6)
        panels[0].set_ylabel(title, fontweight="bold")
    for axes, metric in zip(grid[0], metrics, strict=True):
        axes.set_title(METRICS[metric])
    figure.supxlabel(caption, fontsize="medium")
    return figure


def _draw_intervals(axes: Axes, estimates: dict[str, Estimate], styles: Styles) -> None:
    for row, (name, estimate) in enumerate(estimates.items()):
        value, low, high = estimate
        colour = styles[name]["color"]
        if estimate.has_interval:
            axes.barh(row, high - low, left=low, height=0.6, color=colour, alpha=0.75)
            axes.vlines(value, row - 0.3, row + 0.3, color="black", linewidth=1.2)
        else:
            axes.plot(value, row, "o", color=colour)
    axes.use_sticky_edges = False
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.grid(False, axis="y")
    axes.tick_params(axis="y", length=0)
