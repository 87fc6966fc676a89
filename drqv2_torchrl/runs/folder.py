"""A run's folder: whose it is, and who may write to it."""

import importlib.util
import json
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict

from drqv2_torchrl.config.method import as_typed, changed_fixed_settings, fixed_settings
from drqv2_torchrl.config.schema import Config, flatten, nested
from drqv2_torchrl.config.user_code import MissingCodeError, import_as_recorded, module_folders
from drqv2_torchrl.config.validation import validate
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.layout import RunPaths
from drqv2_torchrl.runs.upgrades import upgraded_settings
from drqv2_torchrl.system.files import (
    FORMAT_VERSION,
    LockedError,
    atomic,
    check_format,
    locked,
    write_text,
)
from drqv2_torchrl.system.terminal import say


class Start(BaseModel):
    """Its other entries, the versions and hardware, are there for people to read."""

    model_config = ConfigDict(extra="allow")

    frame: int = 0
    end_frame: int | None = None
    """Set once this start has saved all that it did."""


class Record(BaseModel):
    """run.json. The defaults are for folders of format 1."""

    model_config = ConfigDict(extra="allow", ser_json_inf_nan="constants")

    format_version: int
    first_format_version: int = 1
    run_id: str
    wandb_id: str | None = None
    """Where Weights & Biases no longer takes `run_id`."""
    settings: dict[str, Any] = {}
    """Those that cannot change."""
    module_folders: dict[str, str] = {}
    """Where the user's own modules lay at the last start."""
    config_crc32: int | None = None
    starts: list[Start]

    @classmethod
    def of_a_new_run(cls) -> Record:
        versions = {"format_version": FORMAT_VERSION, "first_format_version": FORMAT_VERSION}
        return cls.model_validate({**versions, "run_id": uuid.uuid4().hex, "starts": []})

    @property
    def frame(self) -> int:
        """How far the run is known to have saved."""
        return self.starts[-1].end_frame or self.starts[-1].frame if self.starts else 0

    @property
    def was_killed(self) -> bool:
        """Whether the last start may have gone on after its last checkpoint."""
        return bool(self.starts) and self.starts[-1].end_frame is None


class RunFolder(RunPaths):
    def has_results(self) -> bool:
        """Whether the files that the analysis reads are there."""
        return self.config.is_file() and self.table("eval").is_file()

    def read_config(self) -> Config:
        if not self.config.is_file():
            cause = f"has no {self.config.name}" if self.path.exists() else "does not exist"
            raise UserError(f"{self.path} is not a run folder: it {cause}")
        record = self.read_record()
        try:
            stored = upgraded_settings(yaml.safe_load(self.config.read_bytes()))
            if isinstance(stored, dict):
                import_as_recorded(stored, record.module_folders)
            config = validate(Config, stored)
        except MissingCodeError as error:
            raise MissingCodeError(f"{error}{_where_its_code_was(record)}") from None
        except (yaml.YAMLError, UserError) as error:
            cause = " ".join(str(error).split())
            is_unedited = record.config_crc32 == zlib.crc32(self.config.read_bytes())
            if is_unedited and record.module_folders:
                raise UserError(
                    f"{self.config} no longer fits your code: {cause}\n"
                    "Give a new setting a default, and keep the old ones."
                ) from None
            raise UserError(f"{self.config} is damaged: {cause}") from None
        settings = fixed_settings(config.model_dump(mode="json"))
        for key, started_with in flatten(upgraded_settings(nested(record.settings))).items():
            if settings.get(key) != started_with:
                raise UserError(
                    f"{self.config} was edited: the run has {as_typed({key: started_with})}, "
                    f"by its {self.record.name}.\nRestore that, or start a new run."
                )
        return config

    def continuing(self, config: Config) -> Config:
        """`config` for the run in this folder, which keeps a larger budget and its own pixels."""
        try:
            stored, record = self.read_config(), self.read_record()
        except UserError:  # There is no run yet, or `claim` will say what is wrong.
            return config
        train = config.train.model_copy(
            update={"frames": max(stored.train.frames, config.train.frames)}
        )
        kept: dict[str, Any] = {"train": train}
        if record.first_format_version == 1:  # These two had other defaults then.
            if config.camera == "auto":
                kept["camera"] = stored.camera
            if (stored.preset, stored.render, config.render) == ("quick", "plain", "raycast"):
                kept["render"] = stored.render
        return config.model_copy(update=kept)

    def saved_frame(self) -> int:
        with suppress(UserError):
            return self.read_record().frame
        return 0

    def read_record(self) -> Record:
        try:
            entries = json.loads(self.record.read_bytes())
            check_format(entries["format_version"], self.record)
            return Record.model_validate(entries)
        except FileNotFoundError, ValueError, KeyError, TypeError:
            raise UserError(f"{self.record} is missing or damaged") from None

    def write_record(self, record: Record) -> None:
        write_text(self.record, record.model_dump_json(indent=2) + "\n")

    @contextmanager
    def claim(self, config: Config) -> Iterator[None]:
        """Hold the folder for this run alone. The system lets go if the process is killed."""
        created = [path for path in (self.path, *self.path.parents) if not path.exists()]
        with ExitStack() as held:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                held.enter_context(locked(self.lock))
            except LockedError:
                raise UserError(f"another process is writing to {self.path}") from None
            except OSError as error:
                raise UserError(f"cannot write to {self.path}: {error.strerror}") from None
            try:
                self._check_owner(config)
                yield
            finally:
                if created and not self.record.exists():  # refused: leave nothing behind
                    with suppress(OSError):
                        self.lock.unlink()
                        for path in created:
                            path.rmdir()

    def record_start(self, config: Config, facts: dict[str, Any], record: Record) -> Record:
        """Store the settings, and the record with this start's versions and hardware added."""
        record = record.model_copy(deep=True)
        found = zlib.crc32(self.config.read_bytes()) if self.config.exists() else None
        is_edited = record.config_crc32 not in (None, found)
        settings = config.model_dump(mode="json")
        text = yaml.safe_dump(settings, sort_keys=False).encode()
        record.format_version, record.config_crc32 = FORMAT_VERSION, zlib.crc32(text)
        record.settings = fixed_settings(settings)
        record.module_folders = module_folders(settings)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        record.starts.append(Start.model_validate({"time": now, **facts}))
        self.write_record(record)
        with atomic(self.config, keep_other=is_edited) as partial:
            partial.write_bytes(text)
        if is_edited:
            say(f"note: {self.config} was edited since the run last started", sys.stderr)
        return record

    def record_end(self, frame: int) -> None:
        record = self.read_record()
        record.starts[-1].end_frame = frame
        self.write_record(record)

    def _check_owner(self, config: Config) -> None:
        if self.config.exists():
            if changes := changed_fixed_settings(self.read_config(), config):
                raise UserError(
                    f"{self.path} holds a run with other settings: {changes}.\n"
                    "Start the new run in another run_dir, or continue that one with resume=."
                )
        elif found := [path.name for path in self.written_by_training() if path.exists()]:
            raise UserError(
                f"{self.path} already holds {found[0]}, but no {self.config.name}; "
                "restore that, or choose another run_dir"
            )


def _where_its_code_was(record: Record) -> str:
    return "".join(
        f"\n{name} was in {folder}. If it has moved, start in its folder or set PYTHONPATH; "
        f"if it was renamed, leave a {name}.py that imports the new module's names."
        for name, folder in record.module_folders.items()
        if importlib.util.find_spec(name) is None
    )
