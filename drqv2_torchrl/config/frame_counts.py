"""Frame counts as people type them."""

import re
from decimal import Decimal

_SUFFIXES = {"": 1, "k": 1_000, "m": 1_000_000}


def read_frame_count(text: str) -> int:
    match = re.fullmatch(
        r"(\d+(?:[,_]\d{3})*(?:\.\d+)?(?:e\+?\d{1,2})?)([km]?)", text.strip().lower()
    )
    # 500.000 is half a million to some users and 500 to others.
    if match and not re.fullmatch(r"\d+\.\d{3}", match[0]):
        frames = Decimal(match[1].replace(",", "")) * _SUFFIXES[match[2]]
        if frames == int(frames):
            return int(frames)
    raise ValueError(f"{text!r} is not a frame count such as 500000, 500k or 1M")
