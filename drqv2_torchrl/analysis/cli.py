"""The options and error handling that the commands share."""

import argparse
import io
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path

from drqv2_torchrl.analysis.names import Metric, plain_name
from drqv2_torchrl.analysis.notes import Notes
from drqv2_torchrl.analysis.perturbed import under_changes
from drqv2_torchrl.analysis.runs import Method
from drqv2_torchrl.analysis.selection import load_methods
from drqv2_torchrl.analysis.stats import INTERVALS, Bootstrap
from drqv2_torchrl.config.schema import read_frame_count
from drqv2_torchrl.config.tasks import TIERS
from drqv2_torchrl.errors import UserError


def _frame_counts(text: str) -> list[int]:
    """A comma groups thousands in 1,500,000, and separates two counts in 100k,500k."""
    try:
        return [read_frame_count(part) for part in re.split(r",(?!\d{3}(?:,|$))", text.strip())]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _metric(name: str) -> Metric:
    if not plain_name(name):
        raise argparse.ArgumentTypeError("needs a column's name")
    return Metric(" ".join(name.split()))


def _integer_between(least: int, most: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be between {least:,} and {most:,}")
        return int(text)

    return integer


def number(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(text)
    return float(text)


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="run folders, curve files (.csv, .tsv, .json, .json.gz), or folders above them",
    )
    add(
        "--frame",
        type=_frame_counts,
        action="extend",
        metavar="N",
        help="compare at this frame, such as 500k (default: where the finished runs end)",
    )
    add(
        "--metric",
        type=_metric,
        default=Metric(),
        metavar="NAME",
        help="success, or any logged column (default: the episode return)",
    )
    add("--perturbed", action="store_true", help="mode=eval's scores, under each visual change")
    add("--tasks", metavar="NAMES", help=f"tasks or tiers ({', '.join(TIERS)}), comma-separated")
    add("--method", action="append", metavar="NAME", help="keep this method; may be repeated")
    add(
        "--rename",
        action="append",
        nargs=2,
        default=[],
        metavar=("OLD", "NEW"),
        help="show a method under another name; may be repeated",
    )
    add(
        "--target",
        type=number,
        metavar="SCORE",
        help="the score that closes the optimality gap (default: a return of 1000, a success of 1)",
    )
    add(
        "--interval",
        choices=INTERVALS,
        default=Bootstrap.interval,
        help="percentile is rliable's, which is too narrow with few seeds (default: %(default)s)",
    )
    add(
        "--resamples",
        type=_integer_between(100, 1_000_000),
        default=Bootstrap.resamples,
        metavar="N",
        help="bootstrap resamples (default: %(default)s)",
    )
    add(
        "--bootstrap-seed",
        type=_integer_between(0, 2**32),
        default=Bootstrap.seed,
        help="seed of the bootstrap (default: %(default)s)",
    )
    return parser


def methods_of(args: argparse.Namespace, notes: Notes) -> list[Method]:
    found = load_methods(args.paths, args.metric, args.tasks, args.method or [], args.rename, notes)
    return under_changes(found, args.metric, notes) if args.perturbed else found


def bootstrap_of(args: argparse.Namespace) -> Bootstrap:
    return Bootstrap(args.resamples, args.bootstrap_seed, args.interval)


def target_of(args: argparse.Namespace) -> float | None:
    return args.metric.best if args.target is None else args.target


def print_notes(notes: Notes) -> None:
    for note in notes.lines:
        print(f"note: {note}", file=sys.stderr)


def run_command(command: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        command(args)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
