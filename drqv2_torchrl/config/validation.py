"""Check settings against the schema, and name what is wrong."""

import difflib
from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from drqv2_torchrl.config.schema import Command, Config, Section
from drqv2_torchrl.errors import UserError

SectionT = TypeVar("SectionT", bound=Section)


def validate(schema: type[SectionT], values: Any) -> SectionT:
    """Check `values`, naming the first bad one by its dotted key."""
    try:
        return schema.model_validate(values)
    except ValidationError as failure:
        problem = failure.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        key = _dotted_key(problem["loc"], values, missing=problem["type"] == "missing")
        if problem["type"] == "extra_forbidden":
            raise UserError(unknown_key(key)) from None
        if problem["type"] == "missing":
            raise UserError(f"{key} is missing") from None
        raise UserError(f"{key}={problem['input']}: {message}" if key else message) from None


def unknown_key(key: str) -> str:
    """A message that offers the key that was probably meant."""
    known = [*_keys(Config), *_keys(Command)]
    if key in known:
        return f"{key} is a setting of another agent; choose that one with agent="
    meanings = {name.rpartition(".")[2]: name for name in reversed(known)}
    meanings |= {name: name for name in known} | {"task": "env"}
    if nearest := difflib.get_close_matches(key, meanings, n=1):
        return f"unknown key {key}; did you mean {meanings[nearest[0]]}?"
    return f"unknown key {key}; `--cfg job` lists the keys"


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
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
