"""The one kind of error that commands report without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Something the user can put right. Its message names the cause in one or two lines."""


def nearest_names(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a misspelt one."""
    nearest = difflib.get_close_matches(name, sorted(known), n=3, cutoff=0)
    return f"Nearest: {', '.join(nearest)}."


def missing_extra(what: str, extra: str) -> UserError:
    return UserError(f'{what} needs the {extra} extra: run `pip install ".[{extra}]"` in the clone')
