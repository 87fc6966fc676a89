"""A run's checkpoints and its best policy."""

from pathlib import Path
from typing import Any

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.replay.storage import remove_unused_segments
from drqv2_torchrl.storage.files import PARTIAL_SUFFIX
from drqv2_torchrl.storage.tensor_files import load_state, save_state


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

    def save(self, frame: int, state: dict[str, Any], keep: int) -> None:
        """`state` holds `"policy"` and the replay's index, `["agent"]["replay"]`, among others."""
        save_state(state, self.folder / f"frame_{frame:010d}.safetensors")
        for old in [*self._all()[:-keep], *self.folder.glob(f"*{PARTIAL_SUFFIX}")]:
            old.unlink()
        indexes = [load_state(path, "agent", "replay") for path in self._all()]
        remove_unused_segments(self.replay_folder, indexes)

    def offer_best(self, policy: dict[str, Any], frame: int, score: float) -> None:
        if not self._best.exists() or score > load_state(self._best, "score"):
            save_state({"policy": policy, "frame": frame, "score": score}, self._best)

    def load_policy(self, which: str) -> dict[str, Any]:
        if which not in ("latest", "best"):
            raise UserError(f"policy={which}: expected latest or best")
        if which == "best" and not self._best.exists():
            raise UserError(f"{self._best} is missing; it is written after the first evaluation")
        path = self._best if which == "best" else self.latest()
        if path is None:
            raise UserError(f"{self.folder} holds no checkpoint")
        return load_state(path, "policy")

    def _all(self) -> list[Path]:
        return sorted(self.folder.glob("frame_*.safetensors"))
