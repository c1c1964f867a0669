"""Divides the search among rivals. The first tries every edit, and each other one a kind."""

import re
from collections.abc import Iterator

from korg.runtime.repair.source import LineEdit

_ANY = "Try the likeliest edits of any kind."
_OPERATORS = "Try other operators and conditions."
_BOUNDS = "Try numbers and bounds that are off by one."
_NAMES = "Try other names, and operands in another order."
_KINDS = (_OPERATORS, _BOUNDS, _NAMES)

_NUMBER = re.compile(r"\b\d\w*")
_OPERAND = re.compile(r"\b(?!(?:and|or|not|is|in)\b)\w+")


def search_approach(rival: int) -> str:
    return _KINDS[(rival - 1) % len(_KINDS)] if rival else _ANY


def share_of(rival: int, ranked: Iterator[LineEdit]) -> Iterator[LineEdit]:
    """The edits of a rival's kind, or all of them if the code offers none of that kind."""
    approach, others, found = search_approach(rival), [], False
    for candidate in ranked:
        if approach in (_ANY, _kind(candidate.old, candidate.new)):
            found = True
            yield candidate
        else:
            others.append(candidate)
    if not found:
        yield from others


def _kind(old: str, new: str) -> str:
    if sorted(_NUMBER.findall(old)) != sorted(_NUMBER.findall(new)):
        return _BOUNDS
    return _OPERATORS if _OPERAND.findall(old) == _OPERAND.findall(new) else _NAMES
