"""One run of a sweep, and the record of how it ended."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.storage.files import atomic

Status = Literal["finished", "failed", "stopped", "unfinished"]


@dataclass(frozen=True)
class Job:
    name: str  # its folder, relative to the sweep's
    folder: Path
    config: Config
    overrides: list[str]

    @property
    def log(self) -> Path:
        return self.folder / "output.log"

    @property
    def status(self) -> Status:
        return self._outcome().get("status", "unfinished")

    @property
    def cause(self) -> str:
        return self._outcome().get("cause", "")

    def record(self, status: Status, cause: str = "") -> None:
        """On disk, since a launcher that loses one job returns nothing about the others."""
        outcome = {"status": status, "cause": cause, "config": self.config.model_dump(mode="json")}
        with atomic(self._outcome_file, keep_other=not self._stored_outcome()) as partial:
            partial.write_text(json.dumps(outcome, indent=2) + "\n", encoding="utf-8")

    def forget_outcome(self) -> None:
        if self._stored_outcome():
            self._outcome_file.unlink()

    @property
    def _outcome_file(self) -> Path:
        return self.folder / "outcome.json"

    def _outcome(self) -> dict[str, Any]:
        """Empty unless it is about this very run; the run itself then finds what is left to do."""
        outcome = self._stored_outcome()
        if outcome.get("config") != self.config.model_dump(mode="json"):
            return {}
        has_results = RunFolder(self.folder).has_results()
        return outcome if outcome["status"] != "finished" or has_results else {}

    def _stored_outcome(self) -> dict[str, Any]:
        """Empty also if the file is not one that a sweep wrote."""
        with suppress(OSError, ValueError, AttributeError):
            outcome = json.loads(self._outcome_file.read_bytes())
            is_ours = outcome.keys() == {"status", "cause", "config"}
            return outcome if is_ours and outcome["status"] in get_args(Status) else {}
        return {}
