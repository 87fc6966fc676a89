"""Report IQM, mean, median, optimality gap and probability of improvement, with 95% intervals."""

import argparse
from collections.abc import Sequence

from drqv2_torchrl.analysis.cli import build_parser, load_methods, print_notes, run_command
from drqv2_torchrl.analysis.comparison import compare
from drqv2_torchrl.analysis.report import FORMATS, build_report
from drqv2_torchrl.analysis.stats import Bootstrap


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
