"""Lengths of time, as users write them."""

import re

from korg.errors import KorgError


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `90s`, `20m`, `8h` or `2d`."""
    found = re.fullmatch(r"(\d{1,7}(?:\.\d+)?)([smhd]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise KorgError(f"`{text}` is not a length of time.", "Write it as 90s, 20m or 8h.")
    return float(found[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[found[2]]
