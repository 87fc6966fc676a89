"""What the importers share: naming a run's task, and loading structured files."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

import yaml

from drqv2_torchrl.analysis import names
from drqv2_torchrl.analysis.runs import Run
from drqv2_torchrl.analysis.tables import NotCurvesError, tidy


def set_task(run: Run, spelling: str | None, about_observations: str = "") -> None:
    run.task, observes = names.read_task(spelling) if spelling else (names.UNNAMED_TASK, None)
    run.observes = observes or names.observation_in(about_observations)


def names_upwards(path: Path) -> list[str]:
    """Those of a run's file and folders that may hold its task and seed, innermost first."""
    return list(path.resolve().parts[:-5:-1])


def load_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), yaml.CSafeLoader) if path.is_file() else None
    except yaml.YAMLError as error:
        raise NotCurvesError(f"{path} is not valid YAML ({tidy(str(error))})") from None


def load_json(path: Path) -> Any:
    content = path.read_bytes()
    try:
        return json.loads(gzip.decompress(content) if path.suffix.lower() == ".gz" else content)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise NotCurvesError(f"{path} is not valid JSON ({error})") from None
