"""A quick look that rules secrets out, so that most text never meets the exact patterns.

A hint is a part that every match of some exact pattern has. RE2 finds one in a single pass.
"""

from functools import cache
from typing import Any


def hints_at(hint: str, data: bytes) -> bool:
    return _compiled(hint).search(data) is not None


def as_ascii(text: str) -> bytes:
    """Every character keeps its place. No hint holds one that is replaced."""
    return text.encode("ascii", "replace")


@cache
def _compiled(hint: str) -> Any:
    # Commands that only read the ledger do without it.
    import re2

    return re2.compile(hint.encode())
