"""The version of everything that a run stores."""

from pathlib import Path

from drqv2_torchrl.errors import UserError

FORMAT_VERSION = 2


class UnusableFileError(UserError):
    """A stored file is missing, damaged, too new or not the one that was written under its name."""


def check_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UnusableFileError(
            f"{path} has the newer format {version}; this release reads up to {FORMAT_VERSION}. "
            "Upgrade drqv2-torchrl."
        )
