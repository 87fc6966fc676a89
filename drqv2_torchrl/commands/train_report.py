"""What a run prints before and after it trains."""

import shlex
import sys
from pathlib import Path
from typing import Any

from drqv2_torchrl.analysis.formats import read_log
from drqv2_torchrl.config.compose import flatten
from drqv2_torchrl.config.method import as_typed, overridden_settings
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.unused import unused_settings
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.stopwatch import Stopwatch
from drqv2_torchrl.terminal import say


def print_start(config: Config, run_dir: Path, facts: dict[str, Any], first_update: int) -> None:
    """`first_update` is the step that the run must reach to learn anything."""
    verb = f"Resuming at frame {facts['frame']:,}" if facts["frame"] else "Training"
    device = facts["hardware"]["gpu"] or f"CPU ×{facts['hardware']['cores']}"
    overridden = overridden_settings(config)
    say(f"{verb}: {config.agent.name} on {config.env}, preset {config.preset}, seed {config.seed}")
    if overridden:
        say(f"  changed   {as_typed(overridden)}")
    say(f"  folder    {run_dir}")
    say(f"  device    {device}, {facts['precision']}")
    say(f"  renderer  {facts['renderer'] or 'none'}")
    say(f"  replay    {facts['replay']}")
    if facts["hardware"]["gpu"] and "llvmpipe" in (facts["renderer"] or ""):
        say("note: the GPU will wait for this software renderer; see docs/rendering.md")
    for key, cause in unused_settings(flatten(config.model_dump()), config.env).items():
        if key in overridden:
            say(f"note: {key} has no effect on learning with {cause}")
    if config.steps(config.train.frames) < first_update:
        say(f"note: nothing is learned with train.frames below {config.frames(first_update):,}")


def print_stopped(folder: RunFolder, frame: int) -> None:
    # Ctrl-C also ends the `tee` that the usual output may go to.
    text = f"Stopped and saved at frame {frame:,}. To continue: drqv2 resume={_quoted(folder)}"
    say(text, sys.stderr)


def print_finished(folder: RunFolder, frame: int, stopwatch: Stopwatch) -> None:
    from drqv2_torchrl.analysis.run_plot import plot_run  # matplotlib is slow to import

    total = stopwatch.total()
    shares = ", ".join(f"{name} {s / total:.0%}" for name, s in stopwatch.split().items())
    say(f"Finished {frame:,} frames in {total:,.0f} s: {shares}")
    if evaluations := read_log(folder.path / "eval.csv", []):
        best = evaluations.returns.argmax()
        say(
            f"  return    {evaluations.returns[-1]:.1f} at the last evaluation; the best was "
            f"{evaluations.returns[best]:.1f}, at frame {evaluations.frames[best]:,.0f}"
        )
    if curve := plot_run(folder.path):
        say(f"  curve     {curve}")
    if (video := folder.video(frame)).exists():
        say(f"  video     {video}")
    say(f"  score it  drqv2 mode=eval run_dir={_quoted(folder)}")
    say(f"  go on     drqv2 resume={_quoted(folder)} train.frames={2 * frame}")


def _quoted(folder: RunFolder) -> str:
    return shlex.quote(str(folder.path))
