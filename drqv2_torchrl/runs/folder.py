"""A run's folder: whose it is, and who may write to it."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from drqv2_torchrl.config.method import as_typed, changed_fixed_settings, fixed_settings
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.validation import validate
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.storage.files import write_text
from drqv2_torchrl.storage.format import FORMAT_VERSION, check_format

_WRITTEN_BY_A_RUN = ("train.csv", "eval.csv", "checkpoints", "tensorboard", "videos")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self.videos = path / "videos"
        self._config = path / "config.yaml"
        self._record = path / "run.json"

    def read_config(self) -> Config:
        if not self._config.is_file():
            cause = f"has no {self._config.name}" if self.path.exists() else "does not exist"
            raise UserError(f"{self.path} is not a run folder: it {cause}")
        record = self.read_record()
        try:
            config = validate(Config, yaml.safe_load(self._config.read_bytes()))
        except (yaml.YAMLError, UserError) as error:
            raise UserError(f"{self._config} is damaged: {' '.join(str(error).split())}") from None
        settings = fixed_settings(config)
        for key, started_with in record.get("settings", {}).items():
            if settings.get(key) != started_with:
                raise UserError(
                    f"{self._config} was edited: the run has {as_typed({key: started_with})}."
                    "\nRestore that, or start a new run."
                )
        return config

    def read_record(self) -> dict[str, Any]:
        try:
            record = json.loads(self._record.read_bytes())
            check_format(record["format_version"], self._record)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise UserError(f"{self._record} is missing or damaged") from None
        return record

    @contextmanager
    def claim(self, config: Config) -> Iterator[None]:
        """Hold the folder for this run alone. The system lets go if the process is killed."""
        lock = FileLock(self.path / ".lock")
        created = [path for path in (self.path, *self.path.parents) if not path.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"another process is writing to {self.path}") from None
        except OSError as error:
            raise UserError(f"cannot write to {self.path}: {error.strerror}") from None
        try:
            self._check_owner(config)
            yield
        finally:
            if created and not self._record.exists():  # refused: leave nothing behind
                Path(lock.lock_file).unlink()
                with suppress(OSError):
                    for path in created:
                        path.rmdir()
            lock.release()

    def record_start(self, config: Config, facts: dict[str, Any]) -> dict[str, Any]:
        """Store the settings and add this start's versions and hardware to the record."""
        new = {"format_version": FORMAT_VERSION, "run_id": uuid.uuid4().hex, "starts": []}
        record: dict = self.read_record() if self._record.exists() else new
        record["settings"] = fixed_settings(config)
        record["starts"].append({"time": datetime.now(UTC).isoformat(timespec="seconds"), **facts})
        write_text(self._record, json.dumps(record, indent=2) + "\n")
        write_text(self._config, yaml.safe_dump(config.model_dump(), sort_keys=False))
        return record

    def _check_owner(self, config: Config) -> None:
        if self._config.exists():
            if changes := changed_fixed_settings(self.read_config(), config):
                raise UserError(
                    f"{self.path} holds a run with other settings: {changes}.\n"
                    "Start the new run in another run_dir."
                )
        elif found := [name for name in _WRITTEN_BY_A_RUN if (self.path / name).exists()]:
            raise UserError(f"{self.path} already holds {found[0]}; choose another run_dir")
