"""One run of a sweep, and the record of how it ended."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.storage.files import write_text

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
        write_text(self._outcome_file, json.dumps(outcome, indent=2) + "\n")

    def forget_outcome(self) -> None:
        self._outcome_file.unlink(missing_ok=True)

    @property
    def _outcome_file(self) -> Path:
        return self.folder / "outcome.json"

    def _outcome(self) -> dict[str, Any]:
        """Empty unless it is about these very settings; the run itself then finds what is left."""
        try:
            outcome = json.loads(self._outcome_file.read_bytes())
            return outcome if outcome["config"] == self.config.model_dump(mode="json") else {}
        except (OSError, ValueError, KeyError, TypeError):
            return {}
