"""The markers that a three-way merge leaves in a text."""

import re

_CONFLICT = re.compile(
    r"^<{7} ours\n(?P<ours>.*?)^={7}\n(?P<theirs>.*?)^>{7} theirs$\n?", re.MULTILINE | re.DOTALL
)
_MARKER = re.compile(r"^(?:[<>]{7}(?: .*)?|={7})$", re.MULTILINE)

BOTH, OURS, THEIRS = r"\g<ours>\g<theirs>", r"\g<ours>", r"\g<theirs>"


def has_conflict(text: str) -> bool:
    return _CONFLICT.search(text) is not None


def keeping(sides: str, text: str) -> str:
    """`text` with `BOTH`, `OURS` or `THEIRS` in the place of each conflict."""
    return _CONFLICT.sub(sides, text)


def is_resolved(conflicted: str, text: str) -> bool:
    """Lines that only look like markers, such as a heading's underline, may stay."""
    allowed = len(_MARKER.findall(keeping(BOTH, conflicted)))
    return not has_conflict(text) and len(_MARKER.findall(text)) <= allowed
