"""Report IQM, mean, median, optimality gap and probability of improvement, with 95% intervals."""

import argparse
import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from drqv2_torchrl.analysis.cli import build_parser, load_methods, print_notes, run_command
from drqv2_torchrl.analysis.comparison import Comparison, compare
from drqv2_torchrl.analysis.stats import METRICS, Bootstrap, Estimate

Rows = list[list[str]]

LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # In braces, since they would be read as arguments of the \\ that ends the row above.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass
class Report:
    comparison: Comparison
    bootstrap: Bootstrap
    target: float
    aggregates: dict[str, dict[str, Estimate]]
    improvements: dict[tuple[str, str], Estimate]
    notes: list[str]

    @property
    def caption(self) -> str:
        return (
            f"Episode return on {self.comparison.scope}, with 95% stratified-bootstrap intervals "
            f"({self.bootstrap.resamples:,} resamples). The optimality gap is to {self.target:g}."
        )


def build_report(
    comparison: Comparison, bootstrap: Bootstrap, target: float, notes: list[str]
) -> Report:
    scores = {method.name: comparison.scores(method) for method in comparison.methods}
    aggregates = {name: bootstrap.aggregates(by_task, target) for name, by_task in scores.items()}
    improvements = bootstrap.improvements(scores)
    return Report(comparison, bootstrap, target, aggregates, improvements, notes)


def _fields(estimate: Estimate, name: str, prefix: str) -> dict[str, float | None]:
    known = estimate.has_interval
    return {
        name: float(estimate.value),
        f"{prefix}ci_low": float(estimate.low) if known else None,
        f"{prefix}ci_high": float(estimate.high) if known else None,
    }


def _metric_fields(report: Report, name: str) -> dict[str, float | None]:
    fields: dict[str, float | None] = {}
    for metric, estimate in report.aggregates[name].items():
        fields |= _fields(estimate, metric, "" if metric == "iqm" else f"{metric}_")
    return fields


def as_json(report: Report) -> str:
    comparison = report.comparison
    records = [
        {
            "method": method.name,
            **_metric_fields(report, method.name),
            "runs": len(method.runs),
            "frame": comparison.single_frame,
            "tasks": {
                task: {"frame": comparison.frames[task], "runs": len(runs)}
                for task, runs in method.by_task().items()
            },
            "overrides": method.overrides,
            "improvement_over": {
                other: _fields(estimate, "probability", "")
                for (name, other), estimate in report.improvements.items()
                if name == method.name
            },
            "notes": report.notes,
        }
        for method in comparison.methods
    ]
    return json.dumps(records, indent=2, default=str)


def as_csv(report: Report) -> str:
    comparison = report.comparison
    rows: list[dict[str, Any]] = []
    for method in comparison.methods:
        # The apostrophe keeps a spreadsheet from running the name as a formula.
        name = "'" + method.name if method.name.startswith(tuple("=+-@")) else method.name
        row: dict[str, Any] = {"method": name, **_metric_fields(report, method.name)}
        row.update(runs=len(method.runs), tasks=len(comparison.frames))
        row["frame"] = comparison.single_frame
        for other in report.aggregates if report.improvements else ():
            columns = [f"improvement_over{end}:{other}" for end in ("", "_ci_low", "_ci_high")]
            row |= dict.fromkeys(columns)
            if estimate := report.improvements.get((method.name, other)):
                row.update(zip(columns, _fields(estimate, "", "").values(), strict=True))
        rows.append(row)
    output = io.StringIO()
    writer = csv.DictWriter(output, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue().rstrip("\n")


def _cell(estimate: Estimate) -> str:
    interval = f" [{estimate.low:.2f}, {estimate.high:.2f}]" if estimate.has_interval else ""
    return f"{estimate.value:.2f}{interval}"


def _tables(report: Report, escape: Callable[[str], str]) -> list[tuple[Rows, int]]:
    """Each table with its header row, and how many of its columns are text."""
    metrics = [["Method", "Runs", *METRICS.values()]] + [
        [escape(method.name), str(len(method.runs))]
        + [_cell(estimate) for estimate in report.aggregates[method.name].values()]
        for method in report.comparison.methods
    ]
    if not report.improvements:
        return [(metrics, 1)]
    names = list(report.aggregates)
    pairs = [["Method", "Improves on", "Probability"]] + [
        [escape(name), escape(other), _cell(report.improvements[name, other])]
        for index, name in enumerate(names)
        for other in names[index + 1 :]
    ]
    return [(metrics, 1), (pairs, 2)]


def _aligned(rows: Rows, text_columns: int) -> Rows:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        for row in rows
    ]


def as_table(report: Report) -> str:
    blocks = [report.caption]
    for rows, text_columns in _tables(report, str):
        blocks.append("\n".join("  ".join(row) for row in _aligned(rows, text_columns)))
    blocks.append("\n".join(f"note: {note}" for note in report.notes))
    return "\n\n".join(blocks).rstrip()


def _escape_markdown(text: str) -> str:
    # An underscore inside a word is already literal.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def as_markdown(report: Report) -> str:
    blocks = [_escape_markdown(report.caption)]
    for rows, text_columns in _tables(report, _escape_markdown):
        rule = ["---"] * text_columns + ["---:"] * (len(rows[0]) - text_columns)
        lines = _aligned([rows[0], rule, *rows[1:]], text_columns)
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    blocks.append("\n".join(f"- Note: {_escape_markdown(note)}" for note in report.notes))
    return "\n\n".join(blocks).rstrip()


def as_latex(report: Report) -> str:
    comments = [report.caption, *report.notes, r"Needs \usepackage{booktabs}."]
    blocks = ["\n".join(f"% {' '.join(comment.split())}" for comment in comments)]
    for rows, text_columns in _tables(report, lambda text: text.translate(LATEX_ESCAPES)):
        alignment = "l" * text_columns + "r" * (len(rows[0]) - text_columns)
        header, *body = (" & ".join(row) + r" \\" for row in _aligned(rows, text_columns))
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule"]
        blocks.append("\n".join([*lines, *body, r"\bottomrule", r"\end{tabular}"]))
    return "\n\n".join(blocks)


FORMATS = {
    "table": as_table,
    "json": as_json,
    "csv": as_csv,
    "markdown": as_markdown,
    "latex": as_latex,
}


def _print_report(args: argparse.Namespace) -> None:
    notes: list[str] = []
    comparison = compare(load_methods(args, notes), args.frame, notes)
    bootstrap = Bootstrap(args.resamples, args.bootstrap_seed)
    report = build_report(comparison, bootstrap, args.target, list(dict.fromkeys(notes)))
    print(FORMATS[args.format](report))
    if args.format not in ("table", "markdown"):  # those two show the notes themselves
        print_notes(notes)


def main(argv: Sequence[str] | None = None) -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--format", choices=FORMATS, default="table", help="default: table")
    parser.add_argument(
        "--json", dest="format", action="store_const", const="json", help="same as --format json"
    )
    run_command(_print_report, parser.parse_args(argv))
