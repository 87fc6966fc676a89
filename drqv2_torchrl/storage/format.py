"""The version of everything that a run stores."""

from pathlib import Path

from drqv2_torchrl.errors import UserError

FORMAT_VERSION = 1


def check_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has the newer format {version}; this release reads up to {FORMAT_VERSION}. "
            "Upgrade drqv2-torchrl."
        )
