"""Report what users can put right in a line or two. A fault of ours keeps its traceback."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException

from drqv2_torchrl.config.validation import unknown_key
from drqv2_torchrl.errors import UserError, missing_extra

USERS_ERRORS = (UserError, OSError, HydraException, OmegaConfBaseException)
_LAUNCHERS_OF_THE_EXTRA = ("joblib", "submitit_local", "submitit_slurm")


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
        return f"{group}={name} is unknown; choose from {', '.join(error.options)}"
    if unknown := re.match(r"Could not override '(.+?)'", first_line):
        return unknown_key(unknown[1])
    if several := re.match(r"Ambiguous value for argument '(.+?)=(.+)'", first_line):
        key, values = several.groups()
        return f"{key}={values}: add -m for one run of each, or write a list as '{key}=[{values}]'"
    override = getattr(error, "override", None)
    return f"cannot read {override}: {first_line}" if override else first_line
