"""The learning curve of a single run folder."""

from pathlib import Path

from drqv2_torchrl.analysis import figures
from drqv2_torchrl.analysis.comparison import Band
from drqv2_torchrl.analysis.importers import read_log, read_run_config
from drqv2_torchrl.analysis.names import Metric
from drqv2_torchrl.analysis.stats import Estimate
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.layout import RunPaths


def plot_run(run_dir: Path, out: Path | None = None) -> Path | None:
    """Draw the run's evaluations over its training episodes, by default to `run_dir/curve.png`.

    Returns the file, or None if the run has logged neither.
    """
    config, paths = read_run_config(run_dir), RunPaths(run_dir)
    if config is None:
        raise UserError(f"{run_dir} is not a run folder: it has no config.yaml of a run")
    preset = "" if config["preset"] == "paper" else f" ({config['preset']})"
    title = f"{config['agent']['name']}{preset} on {config['env']}, seed {config['seed']}"
    panel = figures.Panel(title)
    styles = figures.method_styles(["Evaluation", "Training episodes"])
    evaluation, training = (read_log(paths.table(name), Metric()) for name in ("eval", "train"))
    for run in (evaluation, training):
        if run and run.fault:
            raise UserError(run.fault)
    if evaluation:
        estimate = Estimate.without_interval(evaluation.curve.scores)
        panel.bands["Evaluation"] = Band(evaluation.curve.frames, estimate)
    if training:
        panel.single_runs["Training episodes"] = [(training.curve.frames, training.curve.scores)]
    if not (evaluation or training):
        return None
    out = out or paths.curve
    with figures.paper_style():
        x_label = figures.X_LABELS["frames"]
        figures.save(figures.curve_grid([panel], styles, x_label, Metric().label), out)
    return out
