"""Refuse at the start what would otherwise fill the disk hours later."""

import math
import shutil
from pathlib import Path

from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.config.schema import Config, OffPolicyConfig
from drqv2_torchrl.config.tasks import compression_ratio
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.hardware.memory import GIGABYTE

# With its critics, their targets, Adam's moments and the best policy.
_POLICIES_PER_CHECKPOINT = 11
_BYTES_PER_VIDEO_PIXEL = 12  # for a whole episode


def bytes_to_come(config: Config, policy: Policy, saved_frame: int) -> int:
    """An estimate of what the run has yet to put on disk."""
    so_far = _bytes_at(saved_frame, config, policy) if saved_frame else 0
    return max(round(_bytes_at(config.train.frames, config, policy) - so_far), 0)


def _bytes_at(frame: int, config: Config, policy: Policy) -> float:
    shape = policy.shape
    saves = min(config.checkpoint.keep, frame // config.checkpoint.every_frames + 2)
    total: float = sum(weight.nbytes for weight in policy.parameters())
    total *= _POLICIES_PER_CHECKPOINT * saves
    if config.records_video:
        videos = frame // config.eval.every_frames + 1
        total += videos * config.eval.video_size**2 * _BYTES_PER_VIDEO_PIXEL
    if isinstance(config.agent, OffPolicyConfig):
        # Older checkpoints still need rows that the replay has since overwritten.
        held = config.replay.capacity + saves * config.steps(config.checkpoint.every_frames)
        render = math.prod(shape.observation) // config.stacked_frames * policy.input_dtype.itemsize
        ratio = compression_ratio(config.env) if config.obs == "pixels" else 1
        total += min(config.steps(frame), held) * (render / ratio + 4 * (shape.action_dim + 1))
    return total


def check_room(folder: Path, needed: int, what: str, cure: str) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise UserError(
            f"{what} needs about {needed / GIGABYTE:,.1f} GB more, but {folder} has "
            f"{free / GIGABYTE:,.1f} GB free.\nChoose another run_dir, or {cure}."
        )
