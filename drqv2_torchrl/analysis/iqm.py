"""Report IQM, mean, median, optimality gap and probability of improvement, with 95% intervals."""

import argparse
import math
from collections.abc import Sequence

from drqv2_torchrl.analysis import cli
from drqv2_torchrl.analysis.comparison import compare
from drqv2_torchrl.analysis.formats import FORMATS
from drqv2_torchrl.analysis.names import read_task, task_key
from drqv2_torchrl.analysis.notes import Notes, listing
from drqv2_torchrl.analysis.reports import Reporter
from drqv2_torchrl.analysis.runs import Method
from drqv2_torchrl.errors import UserError


def scores(text: str) -> dict[str, float]:
    """By task, with the one for all other tasks under the empty name."""
    pairs = [part.rpartition("=") for part in text.split(",")]
    found = {task.strip(): cli.number(score) for task, _, score in pairs}
    if len(found) < len(pairs):  # 1,000 is not two scores.
        raise ValueError(text)
    return found


def _goals(given: dict[str, float], methods: Sequence[Method]) -> dict[str, float]:
    tasks = sorted({run.task for method in methods for run in method.runs})
    goals = dict.fromkeys(tasks, given[""]) if "" in given else {}
    for name in filter(None, given):
        if not (alike := [t for t in tasks if task_key(t) == task_key(read_task(name)[0])]):
            raise UserError(f"--reach: no runs of {name!r}; found {listing(tasks, 24)}")
        goals |= dict.fromkeys(alike, given[name])
    return goals


def _print_report(args: argparse.Namespace) -> None:
    notes, frames = Notes(), list(dict.fromkeys(args.frame or [None]))
    if args.reach and len(frames) > 1:
        raise UserError("--reach takes one --frame, by which the score must be reached")
    methods = cli.methods_of(args, notes)
    reporter = Reporter(args.metric, cli.bootstrap_of(args), cli.target_of(args), notes)
    if args.reach:
        last = math.inf if frames[0] is None else frames[0]
        report = reporter.reaching(methods, _goals(args.reach, methods), last)
    else:
        comparisons = [compare(methods, frame, notes) for frame in frames]
        report = (reporter.per_task if args.per_task else reporter.aggregates)(comparisons)
    print(FORMATS[args.format](report, notes.lines))
    if args.format not in ("table", "markdown"):  # those two show the notes themselves
        cli.print_notes(notes)


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.build_parser(__doc__)
    add = parser.add_argument
    add("--per-task", action="store_true", help="each task's mean, at one or several frames")
    add(
        "--reach",
        type=scores,
        metavar="SCORE",
        help="frames and minutes to a score on each task: 800, or 800,cheetah_run=450",
    )
    add("--format", choices=FORMATS, default="table", help="default: table")
    add("--json", dest="format", action="store_const", const="json", help="same as --format json")
    cli.run_command(_print_report, parser.parse_args(argv))
