"""What a run says about itself before and after it trains."""

import importlib.util
import platform
import shlex
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from drqv2_torchrl import __version__
from drqv2_torchrl.config.method import as_typed, overridden_settings, unused_settings
from drqv2_torchrl.config.schema import Config, flatten
from drqv2_torchrl.config.user_code import module_folders
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.runs.logs import read_rows
from drqv2_torchrl.system.device import Compute
from drqv2_torchrl.system.machine import Stopwatch, usable_cores
from drqv2_torchrl.system.terminal import say

_PACKAGES = ("torch", "torchrl", "tensordict", "dm_control", "mujoco", "numpy")


def provenance(compute: Compute, renderer: str | None) -> dict[str, Any]:
    return {
        "versions": {
            "drqv2-torchrl": __version__,
            "python": platform.python_version(),
            **{
                name: metadata.version(name) for name in filter(importlib.util.find_spec, _PACKAGES)
            },
        },
        "hardware": {
            "platform": platform.platform(),
            "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
            "cores": usable_cores(),
            "threads": torch.get_num_threads(),
            "gpu": torch.cuda.get_device_name(compute.device) if compute.on_gpu else None,
        },
        "device": str(compute.device),
        "precision": compute.precision,
        "renderer": renderer,
    }


def print_start(config: Config, run_dir: Path, facts: dict[str, Any], first_update: int) -> None:
    """`first_update` is the step that the run must reach to learn anything."""
    verb = f"Resuming at frame {facts['frame']:,}" if facts["frame"] else "Training"
    device = facts["hardware"]["gpu"] or f"CPU ×{facts['hardware']['cores']}"
    overridden = overridden_settings(config)
    say(f"{verb}: {config.agent.name} on {config.env}, preset {config.preset}, seed {config.seed}")
    if overridden:
        say(f"  changed   {as_typed(overridden)}")
    for module, place in module_folders(config.model_dump()).items():
        say(f"  code      {module} in {place}")
    say(f"  folder    {run_dir}")
    say(f"  device    {device}, {facts['precision']}")
    say(f"  renderer  {facts['renderer'] or 'none'}")
    say(f"  reads     {facts['reads']}")
    if facts["leaves_out"]:
        say(f"  ignores   {', '.join(facts['leaves_out'])}")
    say(f"  replay    {facts['replay']}")
    if "weights" in facts:
        say(f"  weights   {facts['weights']}")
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


def print_finished(folder: RunFolder, frame: int, stopwatch: Stopwatch, curve: Path | None) -> None:
    total = stopwatch.total()
    shares = ", ".join(f"{name} {s / total:.0%}" for name, s in stopwatch.split().items())
    say(f"Finished {frame:,} frames in {total:,.0f} s: {shares}")
    if evaluations := list(read_rows(folder.table("eval").read_bytes())):
        best = max(evaluations, key=lambda row: row["episode_return"])
        say(
            f"  return    {evaluations[-1]['episode_return']:.1f} at the last evaluation; the best "
            f"was {best['episode_return']:.1f}, at frame {best['frame']:,.0f}"
        )
        if "success" in evaluations[-1]:
            say(f"  success   {evaluations[-1]['success']:.0%} at the last evaluation")
    if curve:
        say(f"  curve     {curve}")
    if (video := folder.video(frame)).exists():
        say(f"  video     {video}")
    say(f"  score it  drqv2 mode=eval run_dir={_quoted(folder)}")
    say(f"  go on     drqv2 resume={_quoted(folder)} train.frames={2 * frame}")


def _quoted(folder: RunFolder) -> str:
    return shlex.quote(str(folder.path))
