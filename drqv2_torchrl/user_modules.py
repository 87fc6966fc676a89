"""Finding the modules that hold users' environments and augmentations."""

import sys
from pathlib import Path


def import_from_working_folder() -> None:
    """An installed command does not look there by itself. Installed modules still come first."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
