"""Task names, tiers and the settings that depend on the task."""

import re
from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ inside the package; a clone keeps it beside.
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

GYM_PREFIX = "gym:"
FACTORY_PREFIX = "factory:"

_TABLE = yaml.safe_load((CONF_DIR / "tasks.yaml").read_text(encoding="utf-8"))
TIERS: dict[str, tuple[str, ...]] = {
    name: tuple(tier["tasks"]) for name, tier in _TABLE["tiers"].items()
}
MANIPULATION_TASKS: tuple[str, ...] = tuple(_TABLE["manipulation"])


def built_in(group: str) -> list[str]:
    """The names that conf/ offers in a group, such as `agent` or `preset`."""
    return sorted(file.stem for file in (CONF_DIR / group).glob("*.yaml"))


def is_external(name: str) -> bool:
    """Whether `name` is a user's own environment instead of a dm_control task."""
    return name.startswith((GYM_PREFIX, FACTORY_PREFIX))


def canonical_task(name: str) -> str:
    """The one spelling of a task: `Cheetah-Run` is `cheetah_run`."""
    if is_external(name):
        return name
    words = re.sub(r"[\s_/.,-]+", "_", name.strip().lower())
    return words.removeprefix("dmc_").removeprefix("ball_in_").removesuffix("_vision")


def task_settings(task: str, family: str | None) -> dict[str, Any]:
    """The task's tier settings and the exceptions that hold for this family of agents."""
    task = canonical_task(task)
    tiers = (tier for tier in _TABLE["tiers"].values() if task in tier["tasks"])
    settings = dict(next(tiers, _TABLE["unlisted"])["settings"])
    settings |= _TABLE["own"] if is_external(task) else {}
    for exception in _TABLE["exceptions"]:
        if task in exception["tasks"] and family in exception.get("agents", [family]):
            settings |= exception["settings"]
    return settings


def compression_ratio(task: str) -> float:
    """How many times smaller the task's renders are on disk. A factory's may be a camera's."""
    if task.startswith(FACTORY_PREFIX):
        return 1
    ratios = _TABLE["compression"]
    return ratios.get(task.partition("_")[0], min(ratios.values()))
