"""Redraw the manual's figures from the logs beside this file, or the claims' from your own runs."""

import argparse
import functools
import io
import shutil
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

from drqv2_torchrl.analysis import iqm, plot
from drqv2_torchrl.analysis.download import SOURCE, download
from drqv2_torchrl.analysis.names import Metric
from drqv2_torchrl.analysis.notes import Notes
from drqv2_torchrl.analysis.selection import load_methods
from drqv2_torchrl.config.validation import short_errors
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.sweeps.launch import sweep_loader
from drqv2_torchrl.sweeps.plan import plan_sweep

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
BY_SUCCESS = ("demos", "meta_world")
EXAMPLE_OF_SWEEP = {"svea": "svea", "early_rise": "loaders"}

# Each claim's figure: its sweeps, and the options of the analysis.
CLAIMS = {
    "rad_baselines": (["rad_baselines"], []),
    "rad_augmentations": (["rad_augmentations"], []),
    "rad_visual_change": (["rad_visual_change", "svea"], ["--perturbed"]),
    "rad_states": (["rad_states"], []),
    "drqv2_against_drq": (["drqv2_against_drq"], []),
    "drqv2_against_drq_in_hours": (["drqv2_against_drq"], ["--x", "hours"]),
    "ablation_nstep": (["ablation_nstep"], []),
    "ablation_replay": (["ablation_replay"], []),
    "ablation_noise": (["ablation_noise"], []),
    "ablation_base": (["ablation_base"], []),
    "early_rise": (["early_rise"], []),
}


def draw(runs: list[Path], options: list[str], out: Path) -> None:
    with tempfile.TemporaryDirectory() as figures:
        with redirect_stdout(io.StringIO()):  # It would list the temporary files.
            plot.main([*map(str, runs), *options, "--seeds", "--out", figures])
        figure = Path(figures, "intervals.png" if "--perturbed" in options else "curves.png")
        if figure.exists():  # The analysis has said why not.
            print(shutil.copy(figure, out))


@functools.cache
def published_curves(folder: Path, source: str) -> list[Path]:
    try:
        download(folder, source)
    except UserError as error:
        print(f"The published curves are left out: {str(error).splitlines()[0]}")
        return []
    return list(folder.glob("dmc_*.csv"))


def draw_beside_published(
    runs: list[Path], options: list[str], out: Path, args: argparse.Namespace
) -> None:
    """DrQ-v2's authors' curves on the same tasks join the runs, as far as most of those go."""
    methods = load_methods(runs, Metric(), None, [], [], Notes())
    ours = [run for method in methods for run in method.runs]
    names = {f"dmc_{run.task}" for run in ours}
    theirs = [file for file in published_curves(args.published, args.source) if file.stem in names]
    end = sorted(run.curve.end for run in ours)[len(ours) // 2]
    draw(runs + sorted(theirs), [*options, "--frame", f"{end:.0f}"], out)


@functools.cache
def first_seeds(sweep: str, *overrides: str) -> list[Job]:
    example = EXAMPLE_OF_SWEEP.get(Path(sweep).name)
    loader = sweep_loader(example and str(EXAMPLES / example / "conf"))
    return plan_sweep(loader, [f"sweep={sweep}", *overrides, "seed=1"]).jobs


def draw_claim(name: str, args: argparse.Namespace) -> bool:
    """Also prints the table that its verdict rests on. False if no runs compare anything."""
    sweeps, options = CLAIMS[name]
    form, logs = "" if args.full else "small", args.runs or HERE / "claims"
    jobs = [job for sweep in sweeps for job in first_seeds(str(Path(form, sweep)), *args.added)]
    scores = "evaluations" if "--perturbed" in options else "eval.csv"
    seeds = [sorted(logs.glob(f"{job.name.removesuffix('1')}*/{scores}")) for job in jobs]
    tasks = [job.config.env for job, found in zip(jobs, seeds, strict=True) if found]
    figure = args.out / ("_".join(filter(None, [form, name])) + ".png")
    print(f"\n{figure.stem}: {len(tasks)} of its {len(jobs)} pairs of task and method have logs")
    if len(tasks) == len(set(tasks)):  # Claims share their default runs, which compare nothing.
        return False
    runs = [path.parent for found in seeds for path in found]
    with suppress(SystemExit):  # The analysis has said what an unfinished sweep lacks.
        if args.full and not name.startswith("rad"):
            draw_beside_published(runs, options, figure, args)
        else:
            draw(runs, options, figure)
        if "hours" not in options:
            iqm.main([*map(str, runs), *options])
    return True


@short_errors()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("out", nargs="?", type=Path, metavar="DIR", help="for the figures; with --runs, figures")
    add("--runs", type=Path, metavar="DIR", help="the folder of your own claims' sweeps")
    add("--full", action="store_true", help="their full form, instead of the small one")
    add("--claims", nargs="+", choices=CLAIMS, default=CLAIMS, metavar="NAME", help="only these")
    add("--added", nargs="+", default=[], metavar="KEY=VALUE", help="what you gave those sweeps")
    add("--published", type=Path, default=Path("published"), metavar="DIR", help="to download to")
    add("--source", default=SOURCE, metavar="URL", help="a mirror of the published curves")
    args = parser.parse_args()
    if args.runs and not args.runs.is_dir():
        parser.error(f"--runs {args.runs} is not a folder")
    args.out = args.out or (Path("figures") if args.runs else HERE)
    args.out.mkdir(parents=True, exist_ok=True)

    groups = {log.parents[1] for log in HERE.glob("*/*/eval.csv")} - {HERE / "claims"}
    for group in [] if args.runs else sorted(groups):
        figure = args.out / f"{group.name}.png"
        if group.name == "paper":
            draw_beside_published([group], [], figure, args)
        else:
            draw([group], ["--metric", "success"] if group.name in BY_SUCCESS else [], figure)
    found = [draw_claim(name, args) for name in args.claims]
    if args.runs and not any(found):
        raise UserError(
            f"no claim has runs to compare directly in {args.runs}. "
            "Give the sweeps' run_dir, their further settings after --added, and --full if need be."
        )


if __name__ == "__main__":
    main()
