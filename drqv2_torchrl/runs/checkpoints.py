"""A run's checkpoints and its best policy."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.hardware.memory import GIGABYTE
from drqv2_torchrl.replay.ring import remove_unused_segments
from drqv2_torchrl.runs.state import RunState, StoredPolicy
from drqv2_torchrl.storage.files import PARTIAL_SUFFIX
from drqv2_torchrl.storage.tensor_files import DamagedFileError, load_state, save_state


class Checkpoints:
    """One file per checkpoint, beside the replay's segments, which checkpoints share.

    Segments are written first and never changed, so a checkpoint that exists is whole.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.replay_folder = folder / "replay"
        self._best = folder / "best_policy.safetensors"

    def latest(self) -> Path | None:
        return max(self._all(), default=None)

    def load_latest(self, *keys: str) -> Any:
        if not (paths := self._all()):
            raise UserError(f"{self.folder} holds no checkpoint")
        try:
            return load_state(paths[-1], *keys)
        except DamagedFileError as error:
            hint = f"\nDelete it to go on from {paths[-2].name}." if len(paths) > 1 else ""
            raise UserError(f"{error}{hint}") from None

    def check_room(self, replay_bytes: int) -> None:
        """Refuse now what would otherwise fill the disk hours later."""
        stored = sum(file.stat().st_size for file in self.replay_folder.glob("*"))
        needed, free = replay_bytes - stored, shutil.disk_usage(self.folder.parent).free
        if needed > free:
            raise UserError(
                f"checkpoints of the replay need {needed / GIGABYTE:.1f} GB, but "
                f"{self.folder.parent} has {free / GIGABYTE:.1f} GB free; "
                "lower replay.capacity or choose another run_dir"
            )

    def save(self, frame: int, state: RunState, keep: int) -> None:
        save_state(state, self.folder / f"frame_{frame:010d}.safetensors")
        for old in [*self._all()[:-keep], *self.folder.glob(f"*{PARTIAL_SUFFIX}")]:
            old.unlink()
        indexes = []
        for path in self._all():
            with suppress(DamagedFileError):  # an older one, which can no longer use its segments
                indexes.append(load_state(path, "agent", "replay"))
        remove_unused_segments(self.replay_folder, indexes)

    def offer_best(self, policy: StoredPolicy, score: float) -> None:
        if not self._best.exists() or score > load_state(self._best, "score"):
            save_state({"policy": policy, "score": score}, self._best)

    def load_policy(self, which: str) -> StoredPolicy:
        if which not in ("latest", "best"):
            raise UserError(f"policy={which}: expected latest or best")
        if which == "latest":
            return self.load_latest("policy")
        if not self._best.exists():
            raise UserError(f"{self._best} is missing; it is written after the first evaluation")
        return load_state(self._best, "policy")

    def _all(self) -> list[Path]:
        return sorted(self.folder.glob("frame_*.safetensors"))
