"""A run's folder: whose it is, and who may write to it."""

import json
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict

from drqv2_torchrl.config.method import (
    as_typed,
    changed_fixed_settings,
    fixed_settings,
    with_new_keys,
)
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.validation import validate
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.storage.files import atomic, write_text
from drqv2_torchrl.storage.format import FORMAT_VERSION, check_format
from drqv2_torchrl.storage.locks import LockedError, locked
from drqv2_torchrl.terminal import say

_WRITTEN_BY_A_RUN = ("train.csv", "eval.csv", "checkpoints", "tensorboard", "videos", "curve.png")


class Start(BaseModel):
    """Its other entries, the versions and hardware, are there for people to read."""

    model_config = ConfigDict(extra="allow")

    frame: int = 0
    end_frame: int | None = None
    """Set once this start has saved all that it did."""


class Record(BaseModel):
    """run.json. The defaults are for folders of format 1."""

    model_config = ConfigDict(extra="allow")

    format_version: int
    first_format_version: int = 1
    run_id: str
    wandb_id: str | None = None
    """Where Weights & Biases no longer takes `run_id`."""
    settings: dict[str, Any] = {}
    """Those that cannot change."""
    config_crc32: int | None = None
    starts: list[Start]

    @property
    def frame(self) -> int:
        """How far the run is known to have saved."""
        return self.starts[-1].end_frame or self.starts[-1].frame if self.starts else 0

    @property
    def was_killed(self) -> bool:
        """Whether the last start may have gone on after its last checkpoint."""
        return bool(self.starts) and self.starts[-1].end_frame is None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self.tensorboard = path / "tensorboard"
        self.videos = path / "videos"
        self.record_path = path / "run.json"
        self._config = path / "config.yaml"

    def video(self, frame: int) -> Path:
        return self.videos / f"frame_{frame:010d}.mp4"

    def has_results(self) -> bool:
        """Whether the files that the analysis reads are there."""
        return self._config.is_file() and (self.path / "eval.csv").is_file()

    def read_config(self) -> Config:
        if not self._config.is_file():
            cause = f"has no {self._config.name}" if self.path.exists() else "does not exist"
            raise UserError(f"{self.path} is not a run folder: it {cause}")
        record = self.read_record()
        try:
            config = validate(Config, with_new_keys(yaml.safe_load(self._config.read_bytes())))
        except (yaml.YAMLError, UserError) as error:
            raise UserError(f"{self._config} is damaged: {' '.join(str(error).split())}") from None
        settings = fixed_settings(config)
        for key, started_with in record.settings.items():
            if settings.get(key) != started_with:
                raise UserError(
                    f"{self._config} was edited: the run has {as_typed({key: started_with})}, "
                    f"by its {self.record_path.name}.\nRestore that, or start a new run."
                )
        return config

    def continuing(self, config: Config) -> Config:
        """`config` for the run in this folder, which keeps a larger budget and an older camera."""
        try:
            stored, record = self.read_config(), self.read_record()
        except UserError:  # There is no run yet, or `claim` will say what is wrong.
            return config
        train = config.train.model_copy(
            update={"frames": max(stored.train.frames, config.train.frames)}
        )
        camera = stored.camera if record.first_format_version == 1 else config.camera
        return config.model_copy(update={"train": train, "camera": camera})

    def saved_frame(self) -> int:
        with suppress(UserError):
            return self.read_record().frame
        return 0

    def read_record(self) -> Record:
        try:
            entries = json.loads(self.record_path.read_bytes())
            check_format(entries["format_version"], self.record_path)
            return Record.model_validate(entries)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise UserError(f"{self.record_path} is missing or damaged") from None

    def write_record(self, record: Record) -> None:
        write_text(self.record_path, record.model_dump_json(indent=2) + "\n")

    @contextmanager
    def claim(self, config: Config) -> Iterator[None]:
        """Hold the folder for this run alone. The system lets go if the process is killed."""
        lock = self.path / ".lock"
        created = [path for path in (self.path, *self.path.parents) if not path.exists()]
        with ExitStack() as held:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                held.enter_context(locked(lock))
            except LockedError:
                raise UserError(f"another process is writing to {self.path}") from None
            except OSError as error:
                raise UserError(f"cannot write to {self.path}: {error.strerror}") from None
            try:
                self._check_owner(config)
                yield
            finally:
                if created and not self.record_path.exists():  # refused: leave nothing behind
                    with suppress(OSError):
                        lock.unlink()
                        for path in created:
                            path.rmdir()

    def record_start(self, config: Config, facts: dict[str, Any]) -> Record:
        """Store the settings and add this start's versions and hardware to the record."""
        if self.record_path.exists():
            record = self.read_record()
        else:
            versions = {"format_version": FORMAT_VERSION, "first_format_version": FORMAT_VERSION}
            record = Record.model_validate({**versions, "run_id": uuid.uuid4().hex, "starts": []})
        found = zlib.crc32(self._config.read_bytes()) if self._config.exists() else None
        is_edited = record.config_crc32 not in (None, found)
        text = yaml.safe_dump(config.model_dump(), sort_keys=False).encode()
        record.format_version, record.config_crc32 = FORMAT_VERSION, zlib.crc32(text)
        record.settings = fixed_settings(config)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        record.starts.append(Start.model_validate({"time": now, **facts}))
        self.write_record(record)
        with atomic(self._config, keep_other=is_edited) as partial:
            partial.write_bytes(text)
        if is_edited:
            say(f"note: {self._config} was edited since the run last started", sys.stderr)
        return record

    def record_end(self, frame: int) -> None:
        record = self.read_record()
        record.starts[-1].end_frame = frame
        self.write_record(record)

    def _check_owner(self, config: Config) -> None:
        if self._config.exists():
            if changes := changed_fixed_settings(self.read_config(), config):
                raise UserError(
                    f"{self.path} holds a run with other settings: {changes}.\n"
                    "Start the new run in another run_dir."
                )
        elif found := [name for name in _WRITTEN_BY_A_RUN if (self.path / name).exists()]:
            raise UserError(
                f"{self.path} already holds {found[0]}, but no {self._config.name}; "
                "restore that, or choose another run_dir"
            )
