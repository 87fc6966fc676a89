"""A run's checkpoints and its best policy."""

import functools
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.replay.ring import remove_unused_segments, segments_of
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.runs.logs import has_rows
from drqv2_torchrl.runs.state import Best, RunState, StoredPolicy
from drqv2_torchrl.runs.upgrades import from_format_1
from drqv2_torchrl.storage.files import remove_partials, set_aside
from drqv2_torchrl.storage.format import UnusableFileError
from drqv2_torchrl.storage.tensor_files import ForeignFileError, TensorFolder
from drqv2_torchrl.terminal import say

_CHECKPOINT_NAME = re.compile(r"frame_[0-9]{10}\.safetensors")
_BEST = "best_policy.safetensors"


class Checkpoints:
    """One file per checkpoint, beside the replay's segments, which checkpoints share.

    Segments are written first and never changed, so no kill leaves a checkpoint without them.
    """

    def __init__(self, folder: RunFolder) -> None:
        record = folder.read_record()
        files = functools.partial(
            TensorFolder, owner=record.run_id, has_format_1=record.first_format_version == 1
        )
        self._folder, self._files = folder, files(folder.checkpoints)
        self.replay = files(folder.checkpoints / "replay")

    def latest(self) -> Path | None:
        return next((self._files.path / name for name, _ in self._outlines()), None)

    def load_to_resume(self, needs_replay: Callable[[RunState], bool]) -> RunState | None:
        """The newest state that is whole, or None if the run has not begun. Changes no file."""
        check_once = functools.cache(self.replay.checksum)
        problems: dict[str, UnusableFileError] = {}
        for name in reversed(self._names()):
            try:
                state = self._load(name)
                if needs_replay(state):
                    self._require_replay_folder(state)
                    for segment in segments_of(state["agent"]["replay"]):
                        check_once(*segment)
            except UnusableFileError as error:
                problems[name] = error
                continue
            for newer, problem in problems.items():
                say(f"note: {problem}, so the run goes on from {name}", sys.stderr)
                if not self._files.holds(newer):
                    self._files.pass_over(newer)
            if "logs" in state:
                return from_format_1(state, self._folder, self._best_on_disk())
            return state
        if problems or has_rows(self._folder.path) or (self._files.path / _BEST).exists():
            raise self._nothing_to_load(list(problems.values()))
        return None

    def roll_back(self, frame: int, best: Best | None) -> None:
        """Undo what the run wrote after the checkpoint that it goes on from."""
        for folder in (self._files.path, self.replay.path, self._folder.videos):
            remove_partials(folder)
        for name, outline in list(self._outlines()):
            if outline["policy"]["frame"] > frame:
                set_aside(self._files.path / name, "cannot be resumed without its replay")
        on_disk = self._best_on_disk()
        if best and best["policy"]:
            if not on_disk or on_disk["score"] != best["score"]:
                self.save_best(best)
        elif (self._files.path / _BEST).exists():
            self._files.remove(_BEST)

    def save(self, frame: int, state: RunState, keep: int) -> None:
        self._files.save(_name(frame), state)
        outlines = list(self._outlines())
        remove_unused_segments(self.replay, [s["agent"]["replay"] for _, s in outlines[:keep]])
        for name, _ in outlines[keep:]:
            self._files.remove(name)

    def save_best(self, best: Best) -> None:
        self._files.save(_BEST, best)

    def load_policy(self, which: str) -> StoredPolicy:
        if which not in ("latest", "best"):
            raise UserError(f"policy={which}: expected latest or best")
        if which == "best":
            try:
                return self._files.load(_BEST)["policy"]
            except UnusableFileError as error:
                hint = "A run writes it after its first evaluation, and restores it on resume=."
                raise UserError(f"{error}\n{hint}") from None
        others = []
        for name in reversed(self._names()):
            try:
                return self._load(name)["policy"]
            except ForeignFileError as error:
                self._files.pass_over(name, error)
                others.append(error)
            except UnusableFileError as error:
                raise UserError(f"{error}\nMove it away to use the checkpoint before it.") from None
        raise self._nothing_to_load(others)

    def _names(self) -> list[str]:
        return self._files.names(_CHECKPOINT_NAME.fullmatch)

    def _load(self, name: str) -> Any:
        return self._named_rightly(name, self._files.load(name))

    def _outlines(self) -> Iterator[tuple[str, Any]]:
        """The run's own checkpoints without their tensors, newest first."""
        for name in reversed(self._names()):
            try:
                yield name, self._named_rightly(name, self._files.outline(name))
            except UnusableFileError as error:
                self._files.pass_over(name, error)

    def _named_rightly(self, name: str, state: Any) -> Any:
        """A file of format 1 does not hold the name that it was written under."""
        if "step" not in state or _name(state["policy"]["frame"]) != name:
            raise ForeignFileError(f"{self._files.path / name} is a copy of another file")
        return state

    def _best_on_disk(self) -> Best | None:
        with suppress(UnusableFileError):
            return best if "score" in (best := self._files.load(_BEST)) else None
        return None

    def _require_replay_folder(self, state: RunState) -> None:
        """Users delete it to free the disk, and would not want the run to start again for that."""
        if any(segments_of(state["agent"]["replay"])) and not self.replay.path.exists():
            hint = "Without its replay, a run can only be scored and exported."
            raise UserError(f"{self.replay.path} is missing\n{hint}")

    def _nothing_to_load(self, problems: list) -> UserError:
        summary = f"{self._files.path} holds no checkpoint that is whole"
        if not problems:
            return UserError(f"{self._files.path} holds no checkpoint")
        if all(isinstance(problem, ForeignFileError) for problem in problems):
            summary += f" and has the run_id in {self._folder.record_path}"
        return UserError(f"{problems[0]}\n{summary}.")


def _name(frame: int) -> str:
    return f"frame_{frame:010d}.safetensors"
