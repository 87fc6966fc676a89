"""A run's checkpoints and its best policy."""

import functools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.replay.ring import remove_unused_segments, segments_of
from drqv2_torchrl.runs.folder import Record, RunFolder
from drqv2_torchrl.runs.layout import Best, RunState, StoredPolicy
from drqv2_torchrl.runs.logs import RunLog, has_rows
from drqv2_torchrl.runs.upgrades import upgraded_state, upgraded_weights
from drqv2_torchrl.system.files import UnusableFileError, remove_partials, set_aside
from drqv2_torchrl.system.tensor_files import ForeignFileError, TensorFolder
from drqv2_torchrl.system.terminal import say

_CHECKPOINT_NAME = re.compile(r"frame_[0-9]{10}\.safetensors")
_BEST = "best_policy.safetensors"


class Checkpoints:
    """One file per checkpoint, beside the replay's segments, which checkpoints share.

    Segments are written first and never changed, so no kill leaves a checkpoint without them.
    """

    def __init__(self, folder: RunFolder) -> None:
        record = folder.read_record() if folder.record.exists() else Record.of_a_new_run()
        files = functools.partial(
            TensorFolder, owner=record.run_id, has_format_1=record.first_format_version == 1
        )
        self.folder, self._files = folder, files(folder.checkpoints)
        self.replay = files(folder.replay)
        self.record, self._only_killed = record, False

    def latest(self) -> Path | None:
        return next((self._files.path / name for name, _ in self._outlines()), None)

    def load_to_resume(self, needs_replay: Callable[[RunState], bool]) -> RunState | None:
        """The newest state that is whole, or None if the run has not begun. Changes no file."""
        check_once = functools.cache(self.replay.checksum)
        problems: dict[str, UnusableFileError] = {}
        for name in reversed(self._names()):
            try:
                state = self._load(name)
                index = state["agent"]["replay"] if needs_replay(state) else {}
                segments = list(segments_of(index))
                if segments and not any((self.replay.path / file).exists() for file, _ in segments):
                    raise self._replay_deleted(list(problems.values()))
                for segment in segments:
                    check_once(*segment)
            except UnusableFileError as error:
                problems[name] = error
                continue
            for newer, problem in problems.items():
                say(f"note: {problem}, so the run goes on from {name}", sys.stderr)
                if not self._files.holds(newer):
                    self._files.pass_over(newer)
            self._note_a_missing_last(name)
            self._only_killed = self.record.was_killed and not problems
            return upgraded_state(state, self.folder, self._best_on_disk)
        if problems or has_rows(self.folder) or (self._files.path / _BEST).exists():
            raise self._nothing_to_load(list(problems.values()))
        return None

    def roll_back(self, state: RunState) -> RunLog:
        """Bring the folder back to `state`. Only what a kill cut short is not kept aside."""
        for folder in (self._files.path, self.replay.path, self.folder.videos):
            remove_partials(folder)
        for name, outline in list(self._outlines()):
            if outline["step"] > state["step"]:
                set_aside(self._files.path / name, "cannot be resumed without its replay")
        best, on_disk = state["best"], self._best_on_disk()
        if not (best and on_disk and on_disk["score"] == best["score"]):
            if on_disk and not (self._only_killed and self.record.format_version > 1):
                set_aside(self._files.path / _BEST, "is from after the checkpoint")
            if best and best["policy"]:
                self.save_best(best)
            elif (self._files.path / _BEST).exists():
                self._files.remove(_BEST)
        return RunLog(self.folder, state["tables"], self._only_killed)

    def save(self, frame: int, state: RunState, keep: int) -> None:
        self._files.save(_name(frame), state)
        outlines = list(self._outlines())
        remove_unused_segments(self.replay, [s["agent"]["replay"] for _, s in outlines[:keep]])
        for name, _ in outlines[keep:]:
            self._files.remove(name)

    def save_best(self, best: Best) -> None:
        self._files.save(_BEST, best)

    def load_policy(self, which: str | int) -> StoredPolicy:
        return self.load_chosen(which)["policy"]

    def load_chosen(self, which: str | int) -> Any:
        """The `"latest"` checkpoint or that of a frame, as it is stored, or the `"best"` policy."""
        if isinstance(which, int):
            if _name(which) not in (names := self._names()):
                kept = ", ".join(str(_frame_in(name)) for name in names) or "none"
                raise UserError(
                    f"{self._files.path} has no checkpoint of frame {which}, but keeps {kept}"
                )
            return self._load(_name(which))
        if which not in ("latest", "best"):
            raise UserError(f"policy={which}: expected latest, best or a checkpoint's frame")
        if which == "best":
            try:
                return self._files.load(_BEST)
            except UnusableFileError as error:
                hint = "A run writes it after its first evaluation, and restores it on resume=."
                raise UserError(f"{error}\n{hint}") from None
        others = []
        for name in reversed(self._names()):
            try:
                state = self._load(name)
            except UnusableFileError as error:
                may_be_latest = self.record.was_killed or name <= _name(self.record.frame)
                if may_be_latest and not isinstance(error, ForeignFileError):
                    hint = "Move it away to use the checkpoint before it."
                    raise UserError(f"{error}\n{hint}") from None
                self._files.pass_over(name, error)
                others.append(error)
            else:
                self._note_a_missing_last(name)
                return state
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

    def _note_a_missing_last(self, loaded: str) -> None:
        last = self._files.path / _name(self.record.frame)
        if last.name > loaded and not last.exists():
            say(f"note: {last} is missing, so {loaded} is the newest checkpoint", sys.stderr)

    def _replay_deleted(self, problems: list[UnusableFileError]) -> UserError:
        """Users do that to free the disk, and would not want the run to start again for it."""
        gone = f"the files in {self.replay.path} are gone"
        causes = f"{problems[0]}, and {gone}" if problems else gone
        return UserError(f"{causes}.\nWithout its replay, a run can only be scored and exported.")

    def _nothing_to_load(self, problems: Sequence[UnusableFileError]) -> UserError:
        if not problems:
            return UserError(f"{self._files.path} holds no checkpoint")
        summary = f"{self._files.path} holds no checkpoint that is whole"
        if all(isinstance(problem, ForeignFileError) for problem in problems):
            summary += f" and has the run_id in {self.folder.record}"
        return UserError(f"{problems[0]}\n{summary}.")


def weights_in(source: Path) -> tuple[RunFolder, int, dict[str, Any]]:
    """The run, frame and networks of a run's latest checkpoint, or of one of its files."""
    which: str | int = "latest"
    if source.name == _BEST or _CHECKPOINT_NAME.fullmatch(source.name):
        which = "best" if source.name == _BEST else _frame_in(source.name)
    folder = RunFolder(source if which == "latest" else source.absolute().parents[1])
    if not folder.record.exists():
        raise UserError(f"init_from={source} is neither a run folder nor a checkpoint in one")
    stored = Checkpoints(folder).load_chosen(which)
    policy = stored["policy"]
    weights = (
        upgraded_weights(stored["agent"]["learner"]) if "agent" in stored else policy["weights"]
    )
    return folder, policy["frame"], weights


def _frame_in(name: str) -> int:
    return int(Path(name).stem.removeprefix("frame_"))


def _name(frame: int) -> str:
    return f"frame_{frame:010d}.safetensors"
