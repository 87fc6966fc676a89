"""What `device=` may say. Sweeps read it without importing torch."""

import re

from drqv2_torchrl.errors import UserError


def parse_device(name: str) -> tuple[str, int | None]:
    """`"auto"`, `"cpu"` or `"cuda"`, and the card's index if one is named."""
    if not (match := re.fullmatch(r"(auto|cpu|cuda)(?::([0-9]+))?", name.lower())):
        raise UserError(f"device={name}: expected auto, cpu, cuda or cuda:N")
    return match[1], None if match[2] is None else int(match[2])
