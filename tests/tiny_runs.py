"""Runs small enough for tests, and ways to compare them."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import torch
from torch.utils._pytree import tree_flatten_with_path

from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.train import train

ROOT = Path(__file__).parents[1]
SVEA = ROOT / "examples/svea"

_SMALL = (
    "env=cartpole_swingup device=cpu render=plain image_size=16 action_repeat=2 episode_frames=50 "
    "agent.conv_strides=[2,2] agent.hidden_dim=16 agent.feature_dim=8 agent.batch_size=8 "
    "train.frames=400 train.seed_frames=40 replay.capacity=70 "
    "eval.every_frames=200 eval.episodes=1 eval.workers=0 eval.video=false"
)


def tiny(agent="drqv2", *overrides):
    """Command-line settings with a replay that wraps around. Later ones win."""
    own = "agent.rollout_steps=32 agent.epochs=2" if agent == "rad_ppo" else "agent.random_steps=20"
    if agent.startswith("mrq"):
        own += " agent.target_every_updates=7 agent.model_hidden_dim=16 agent.priority.fading=0.9"
        own += " agent.center_pixels=mean" * (agent == "mrq")
    settings = [f"agent={agent}", *_SMALL.split(), *own.split(), *overrides]
    return list({setting.partition("=")[0]: setting for setting in settings}.values())


def run(folder, settings, **options):
    train(load_config(settings), folder, **options)
    return folder


def start(*arguments, **options):
    """`run.py` in a process group of its own, as a terminal or a scheduler would start it."""
    paths = [str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return subprocess.Popen(
        [sys.executable, ROOT / "run.py", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


def command(*arguments, **options):
    process = start(*arguments, **options)
    output, errors = process.communicate(timeout=300)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def rows(folder, table="train"):
    """A log's rows without their times."""
    path = folder / f"{table}.csv"
    # In one read, since a run may be writing.
    lines = path.read_text().splitlines() if path.exists() else []
    return [
        {key: value for key, value in row.items() if not key.startswith("seconds")}
        for row in csv.DictReader(lines)
    ]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def latest_state(folder):
    return Checkpoints(RunFolder(folder)).load_to_resume(needs_replay=lambda state: False)


def learned(folder):
    """The bytes of every weight and optimiser moment."""
    leaves, _ = tree_flatten_with_path(latest_state(folder)["agent"]["learner"])
    return {path: leaf.reshape(-1).view(torch.uint8).numpy().tobytes() for path, leaf in leaves}


def outcome(folder):
    return rows(folder), rows(folder, "eval"), learned(folder)
