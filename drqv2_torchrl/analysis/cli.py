"""The options and error handling that the two commands share."""

import argparse
import io
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from drqv2_torchrl.analysis.methods import group_methods
from drqv2_torchrl.analysis.runs import Method, listing
from drqv2_torchrl.analysis.sources import find_runs
from drqv2_torchrl.analysis.stats import Bootstrap
from drqv2_torchrl.config.schema import read_frame_count
from drqv2_torchrl.config.tasks import TIERS, canonical_task
from drqv2_torchrl.errors import UserError

SUITE_BEST_RETURN = 1000.0


def _frame_count(text: str) -> int:
    try:
        return read_frame_count(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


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
        type=_frame_count,
        metavar="N",
        help="compare at this frame, such as 500k (default: each task's last common frame)",
    )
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
        default=SUITE_BEST_RETURN,
        metavar="RETURN",
        help="the return that closes the optimality gap (default: %(default)g)",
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


def load_methods(args: argparse.Namespace, notes: list[str]) -> list[Method]:
    """The methods below the paths, narrowed and renamed as the options ask."""
    methods = group_methods(find_runs(args.paths, notes), notes)
    by_name = {method.name: method for method in methods}
    for name in [*(args.method or []), *(old for old, _ in args.rename)]:
        if name not in by_name:
            raise UserError(f"no method {name!r}; found {listing(map(repr, by_name), 20)}")
    if args.method:
        methods = [by_name[name] for name in dict.fromkeys(args.method)]
    for old, new in args.rename:
        by_name[old].name = " ".join(new.split())
    if len({method.name for method in methods}) < len(methods):
        raise UserError("--rename gives two methods the same name")
    return methods if args.tasks is None else _keep_tasks(methods, args.tasks, notes)


def _keep_tasks(methods: list[Method], selection: str, notes: list[str]) -> list[Method]:
    found = {run.task for method in methods for run in method.runs}
    wanted: set[str] = set()
    for name in map(str.strip, selection.strip(", ").split(",")):
        tasks = set(TIERS.get(name.lower()) or [canonical_task(name)])
        if not tasks & found:
            raise UserError(f"--tasks: no runs of {name!r}; found {listing(sorted(found), 24)}")
        wanted |= tasks
    if absent := sorted(wanted - found):
        notes.append(f"No runs of {len(absent)} of the tasks asked for: {', '.join(absent)}.")
    for method in methods:
        method.runs = [run for run in method.runs if run.task in wanted]
        if not method.runs:
            notes.append(f"{method.name} is left out: it has none of the tasks asked for.")
    return [method for method in methods if method.runs]


def print_notes(notes: Sequence[str]) -> None:
    for note in dict.fromkeys(notes):
        print(f"note: {note}", file=sys.stderr)


def run_command(command: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        command(args)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
