"""Finds what a text quotes of private files: their lines, and values such as names and numbers."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from korg.ledger.secret_values import json_spellings
from korg.ledger.substrings import text_finder

_MASK = "[REDACTED:private]"
# A shorter line, such as a heading, is in other texts by chance. A longer one is known by its
# pieces, so that one that was cut off is still found.
_SHORTEST_LINE, _PIECE = 16, 48
_VALUE = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+\.[\w.-]*\w"
    # A code or a number, but no date.
    r"|(?<![\w./-])(?!\d{4}-\d\d-\d\d(?!\d))(?=[\w-]*\d[\w-]*\d)[\w-]{8,64}(?![\w/-])"
    # A name that fills a cell.
    r"""|(?<![^\n,;\t|"])[A-Z][a-z]+(?: [A-Z][a-z]+){1,2}(?![^\r\n,;\t|"])"""
)


def telling_parts(text: str) -> Iterator[str]:
    """The parts of a private text that would not be in another by chance."""
    yield from _VALUE.findall(text)
    lines = [line.strip() for line in text.strip().splitlines()]
    shortest = _SHORTEST_LINE if len(lines) > 1 else _SHORTEST_LINE // 2
    for line in lines:
        for start in {*range(0, len(line) - _PIECE, _PIECE), max(len(line) - _PIECE, 0)}:
            piece = line[start : start + _PIECE]
            if len(piece) >= shortest and len(set(piece)) > 4:
                yield piece


class Quotes:
    def __init__(self, parts: Iterable[str], public: Iterable[str]) -> None:
        """A part that one of the `public` texts has is no secret. Those are read only if needed."""
        spellings = list({each for part in parts for each in json_spellings(_whole(part))})
        self._find = text_finder(spellings) if spellings else lambda _: []
        self._unread, self._public = iter(public), set[int]()

    def spans(self, text: str) -> list[tuple[int, int]]:
        found = self._find(_whole(text))
        for public in self._unread if found else ():
            self._public.update(index for index, _, _ in self._find(_whole(public)))
        return sorted((start, end) for index, start, end in found if index not in self._public)

    def masked(self, value: Any) -> Any:
        """A text, or the texts in a JSON value, with a mark in place of each quote."""
        if isinstance(value, dict):
            return {self.masked(key): self.masked(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(self.masked, value))
        if not isinstance(value, str):
            return value
        kept, at = list[str](), 0
        for start, end in self.spans(value):
            if start > at or not kept:
                kept += [value[at:start], _MASK]
            at = max(at, end)
        return "".join([*kept, value[at:]])


def _whole(text: str) -> str:
    """This keeps every character in its place, and the finder refuses a lone surrogate."""
    return text if text.isascii() else text.encode(errors="replace").decode()
