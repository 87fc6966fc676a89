"""Paths on the command line stay text: Hydra reads no list, number or interpolation into them."""

import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

_PATH_KEYS = ("run_dir", "resume")


def path_override(key: str, path: str | Path) -> str:
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", str(path))
    return f"{key}={QuotedString(escaped, Quote.single).with_quotes()}"


def with_path_as_text(argument: str) -> str:
    key, _, value = argument.partition("=")
    if key not in _PATH_KEYS or value in ("", "null") or value[0] == value[-1] in "'\"":
        return argument
    return path_override(key, value)
