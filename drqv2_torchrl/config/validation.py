"""Check settings, and say in a line or two what is wrong with them or with the command line."""

import difflib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import yaml
from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from drqv2_torchrl.config.schema import Command, CommonSettings, Section, agent_class, flatten
from drqv2_torchrl.config.tasks import CONF_DIR, built_in
from drqv2_torchrl.config.user_code import BUILT_IN
from drqv2_torchrl.errors import UserError, missing_extra, nearest_names

USERS_ERRORS = (UserError, OSError, HydraException, OmegaConfBaseException)
_LAUNCHERS_OF_THE_EXTRA = ("joblib", "submitit_local", "submitit_slurm")


def validate[Schema: Section](schema: type[Schema], values: Any) -> Schema:
    """Check `values`, naming the first bad one by its dotted key."""
    try:
        return schema.model_validate(values)
    except ValidationError as failure:
        problem = failure.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        key = _dotted_key(problem["loc"], values, missing=problem["type"] == "missing")
        if problem["type"] == "extra_forbidden":
            raise UserError(_undeclared(key, values)) from None
        if problem["type"] == "missing":
            raise UserError(f"{key} is missing") from None
        raise UserError(f"{key}={problem['input']}: {message}" if key else message) from None


def _undeclared(key: str, values: Any) -> str:
    if not key.startswith("agent."):
        return unknown_key(key)
    if key == "agent.agent":
        return (
            "an agent's YAML with an `agent:` section needs `# @package _global_` as its first line"
        )
    kind = agent_class(values["agent"])
    if values["agent"]["_target_"].startswith(BUILT_IN):
        return unknown_key(key, _keys(kind.Settings))
    hint = nearest_names(key, _keys(kind.Settings, "agent."))
    return f"unknown key {key}: {kind.__name__}.Settings does not declare it. {hint}"


def unknown_key(key: str, agent_keys: Iterable[str] = ()) -> str:
    """A message that offers the key that was probably meant, among the chosen agent's too."""
    of_agent = [f"agent.{name}" for name in agent_keys]
    if key not in of_agent and key in _built_in_agents_keys():
        return f"{key} is a setting of another agent; choose that one with agent="
    known = [
        *_keys(CommonSettings),
        "agent",
        *(of_agent or _built_in_agents_keys()),
        *_keys(Command),
    ]
    meanings = {name.rpartition(".")[2]: name for name in reversed(known)}
    meanings |= {name: name for name in known} | {"task": "env"}
    if nearest := difflib.get_close_matches(key, meanings, n=1):
        return f"unknown key {key}; did you mean {meanings[nearest[0]]}?"
    return f"unknown key {key}; `--cfg job` lists the keys"


def _built_in_agents_keys() -> list[str]:
    files = (CONF_DIR / "agent" / f"{name}.yaml" for name in built_in("agent"))
    agents = (yaml.safe_load(file.read_bytes())["agent"] for file in files)
    return [key for agent in agents for key in flatten(agent, "agent.")]


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + (field.alias or name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from _keys(kind, f"{prefix}{name}.")


def _dotted_key(location: tuple[int | str, ...], values: Any, missing: bool) -> str:
    """Pydantic's location without the union tags it puts between the keys."""
    parts = []
    for part in location:
        if isinstance(values, dict) and part in values:
            parts.append(part)
            values = values[part]
    return ".".join(map(str, [*parts, *location[-1:]] if missing else parts))


@contextmanager
def short_errors() -> Iterator[None]:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise instead of print
    try:
        yield
    except USERS_ERRORS as error:
        sys.exit(f"error: {cause_of(error)}")


def cause_of(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    if not isinstance(error, USERS_ERRORS):
        return f"{type(error).__name__}: {first_line}"
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if group == "hydra/launcher" and name in _LAUNCHERS_OF_THE_EXTRA:
            return str(missing_extra(f"{group}={name}", "sweep"))
        if group == "sweep/small":  # Hydra would offer the full forms.
            options = ", ".join(f"small/{option}" for option in built_in(group))
            return f"sweep=small/{name} is unknown; choose from {options}"
        return f"{group}={name} is unknown; choose from {', '.join(error.options)}"
    if unknown := re.match(r"Could not override '(.+?)'", first_line):
        return unknown_key(unknown[1])
    if several := re.match(r"Ambiguous value for argument '(.+?)=(.+)'", first_line):
        key, values = several.groups()
        sweep = "" if key == "perturb" else "add -m for one run of each, or "
        return f"{key}={values}: {sweep}write a list as '{key}=[{values}]'"
    override = getattr(error, "override", None)
    return f"cannot read {override}: {first_line}" if override else first_line
