"""Refuse at the start what would otherwise fill the disk hours later."""

import math
import shutil
from pathlib import Path

import torch

from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.config.schema import Config, OffPolicyConfig
from drqv2_torchrl.config.tasks import compression_ratio
from drqv2_torchrl.envs.shape import EnvShape
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.hardware.memory import GIGABYTE
from drqv2_torchrl.runs.folder import RunFolder

# With its critics, their targets, Adam's moments and the best policy.
_POLICIES_PER_CHECKPOINT = 11
_BYTES_PER_VIDEO_PIXEL = 12  # for a whole episode


def bytes_to_come(config: Config, shape: EnvShape, folder: RunFolder) -> int:
    """An estimate of what the run has yet to put on disk."""
    with torch.device("meta"):
        policy = Policy(config, shape)
    saves = min(config.checkpoint.keep, config.train.frames // config.checkpoint.every_frames + 2)
    total: float = sum(weight.nbytes for weight in policy.parameters())
    total *= _POLICIES_PER_CHECKPOINT * saves
    if config.records_video:
        videos = config.train.frames // config.eval.every_frames + 1
        total += videos * config.eval.video_size**2 * _BYTES_PER_VIDEO_PIXEL
    if isinstance(config.agent, OffPolicyConfig):
        # Older checkpoints still need rows that the replay has since overwritten.
        held = config.replay.capacity + saves * config.steps(config.checkpoint.every_frames)
        render = math.prod(shape.observation) // config.stacked_frames * policy.input_dtype.itemsize
        ratio = compression_ratio(config.env) if config.obs == "pixels" else 1
        row = render / ratio + 4 * (shape.action_dim + 1)
        total += min(config.steps(config.train.frames), held) * row
    stored = [*folder.checkpoints.rglob("*.safetensors"), *folder.videos.glob("*.mp4")]
    return max(round(total) - sum(file.lstat().st_size for file in stored), 0)


def check_room(folder: Path, needed: int, what: str, cure: str) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise UserError(
            f"{what} needs about {needed / GIGABYTE:,.1f} GB more, but {folder} has "
            f"{free / GIGABYTE:,.1f} GB free.\nChoose another run_dir, or {cure}."
        )
