"""What a run stores, under which names, and how much. Changing it changes the stored format."""

import shutil
from pathlib import Path
from typing import Any, TypedDict

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.system.machine import GIGABYTE

TABLES = ("train", "eval")

# With its critics, their targets, Adam's moments and the best policy.
_POLICIES_PER_CHECKPOINT = 14
_BYTES_PER_VIDEO_PIXEL = 12  # for a whole episode


class RunPaths:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.record = path / "run.json"
        self.checkpoints = path / "checkpoints"
        self.replay = self.checkpoints / "replay"
        self.events = path / "tensorboard" / "events.out.tfevents.run"
        """Each start adds its number."""
        self.videos = path / "videos"
        self.curve = path / "curve.png"
        self.inputs = path / "inputs.png"
        self.evaluations = path / "evaluations"
        self.export = path / "export"
        self.lock = path / ".lock"
        # These two are a sweep's.
        self.output = path / "output.log"
        self.outcome = path / "outcome.json"

    def table(self, name: str) -> Path:
        return self.path / f"{name}.csv"

    def video(self, frame: int) -> Path:
        return self.videos / f"frame_{frame:010d}.mp4"

    def written_by_training(self) -> list[Path]:
        folders = (self.checkpoints, self.events.parent, self.videos)
        return [*map(self.table, TABLES), *folders, self.curve, self.inputs]


class Snapshot(TypedDict):
    """The policy at one step, to be evaluated."""

    step: int
    seconds: float
    weights: dict[str, Any]


class StoredPolicy(TypedDict):
    shape: dict[str, Any]
    frame: int
    weights: dict[str, Any]


class Best(TypedDict):
    """The highest evaluation so far."""

    score: float
    policy: StoredPolicy | None
    """None only where a run of format 1 had lost it."""


class RunState(TypedDict):
    step: int
    policy: StoredPolicy
    best: Best | None
    agent: dict[str, Any]
    """Holds `"learner"`, and under `"replay"` the index of the segment files that it needs."""
    episodes: dict[str, Any]
    generators: dict[str, Any]
    evaluated_step: int | None
    """The last step whose evaluation was asked for."""
    unscored: list[Snapshot]
    tables: dict[str, bytes]
    """Each CSV log, by its name without the suffix."""
    seconds: dict[str, float]


def bytes_to_come(config: Config, policy_bytes: int, step_bytes: float, saved_frame: int) -> int:
    """An estimate of what the run has yet to put on disk."""

    def bytes_at(frame: int) -> float:
        saves = min(config.checkpoint.keep, frame // config.checkpoint.every_frames + 2)
        videos = frame // config.eval.every_frames + 1 if config.records_video else 0
        # Older checkpoints still need rows that the replay has since overwritten.
        held = config.replay.capacity + saves * config.steps(config.checkpoint.every_frames)
        return (
            policy_bytes * _POLICIES_PER_CHECKPOINT * saves
            + videos * config.eval.video_size**2 * _BYTES_PER_VIDEO_PIXEL
            + min(config.steps(frame), held) * step_bytes
        )

    so_far = bytes_at(saved_frame) if saved_frame else 0
    return max(round(bytes_at(config.train.frames) - so_far), 0)


def check_room(folder: Path, needed: int, what: str, cure: str) -> None:
    """Refuse at the start what would otherwise fill the disk hours later."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise UserError(
            f"{what} needs about {needed / GIGABYTE:,.1f} GB more, but {folder} has "
            f"{free / GIGABYTE:,.1f} GB free.\nChoose another run_dir, or {cure}."
        )
