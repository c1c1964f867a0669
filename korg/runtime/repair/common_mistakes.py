"""Lists the mistakes that programmers make in any language, with the odds of each correction.

Odds are relative: 1 is a mistake as common as `+` for `-`.
"""

import re
from collections.abc import Iterator

_ARITHMETIC = {
    "+": {"-": 1.0, "*": 0.4, "/": 0.1},
    "-": {"+": 1.0, "*": 0.2, "/": 0.1},
    "*": {"+": 0.6, "/": 0.6, "//": 0.4, "-": 0.2, "**": 0.2, "%": 0.1},
    "/": {"*": 0.8, "//": 0.6, "%": 0.3, "-": 0.2, "+": 0.1},
    "//": {"/": 0.8, "%": 0.6, "*": 0.6},
    "%": {"//": 0.6, "/": 0.5, "*": 0.1},
    "**": {"*": 0.8},
    "<<": {">>": 1.0},
    ">>": {"<<": 1.0},
    "&": {"|": 1.0, "^": 0.3},
    "|": {"&": 1.0, "^": 0.3},
    "^": {"&": 0.5, "|": 0.5, "**": 0.3},
}
_OPPOSED = {"and": "or", "&&": "||", "is": "is not", "in": "not in", "++": "--", "..": "..="}
OPERATORS: dict[str, dict[str, float]] = {
    **_ARITHMETIC,
    **{
        f"{old}=": {f"{new}=": odds for new, odds in others.items()} | {"=": 0.3}
        for old, others in _ARITHMETIC.items()
    },
    "<": {"<=": 1.0, ">": 0.7, ">=": 0.5, "==": 0.15, "!=": 0.1},
    "<=": {"<": 1.0, ">=": 0.7, ">": 0.5, "==": 0.15},
    ">": {">=": 1.0, "<": 0.7, "<=": 0.5, "==": 0.15, "!=": 0.1},
    ">=": {">": 1.0, "<=": 0.7, "<": 0.5, "==": 0.15},
    "==": {"!=": 1.0, "<=": 0.15, ">=": 0.15, "<": 0.08, ">": 0.08},
    "!=": {"==": 1.0, "<": 0.15, ">": 0.15},
    "===": {"!==": 1.0, "<=": 0.15, ">=": 0.15, "<": 0.08, ">": 0.08},
    "!==": {"===": 1.0, "<": 0.15, ">": 0.15},
    **{one: {other: 1.0} for one, other in _OPPOSED.items()},
    **{other: {one: 1.0} for one, other in _OPPOSED.items()},
}

_PAIRS = re.findall(
    r"(\w+)/(\w+)",
    """min/max Min/Max MIN/MAX any/all some/every floor/ceil Floor/Ceil true/false True/False
    left/right first/last start/end lower/upper Lower/Upper Start/End keys/values add/sub
    break/continue startswith/endswith starts/ends lstrip/rstrip ljust/rjust find/rfind
    split/rsplit partition/rpartition append/extend push/unshift pop/shift pop/popleft
    front/back some/none ok/err sin/cos""",
)


def opposites(name: str) -> Iterator[str]:
    """`min` gives `max`, `max_by_key` gives `min_by_key`, `toLowerCase` gives `toUpperCase`."""
    parts = re.split(r"(_|(?<=[a-z])(?=[A-Z]))", name)
    for index, part in enumerate(parts):
        for pair in _PAIRS:
            if part in pair:
                other = pair[1 - pair.index(part)]
                yield "".join([*parts[:index], other, *parts[index + 1 :]])


def next_numbers(literal: str) -> Iterator[str]:
    """The whole numbers on either side of a decimal literal, with its suffix (`1u8`, `1.0`)."""
    if found := re.fullmatch(r"(0|[1-9][\d_]{0,30}?)(\.0|n|_?[iuf](?:\d+|size))?", literal):
        value = int(found[1].replace("_", ""))
        for other in (value - 1, value + 1):
            yield f"{other}{found[2] or ''}"
