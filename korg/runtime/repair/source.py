"""Describes a source file to the search, in the same way for every language."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

NAME = re.compile(r"[^\W\d]\w*")


class Text:
    """A file's text without BOM or CRLF, addressed by character offset or 1-based line."""

    def __init__(self, data: bytes) -> None:
        self.whole = data.decode("utf-8-sig").replace("\r\n", "\n")
        self.lines = self.whole.split("\n")

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.whole))]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def start_of(self, line: int) -> int:
        return self._starts[line - 1]


class Edit(NamedTuple):
    """Put `new` in place of a span. `odds` is how common the slip is that this would undo."""

    start: int
    end: int
    new: str
    odds: float


class LineEdit(NamedTuple):
    path: str
    line: int
    old: str
    new: str


@dataclass(frozen=True, eq=False)
class Region:
    """A function, a test, or a statement outside any function. Each gets one suspicion score."""

    path: str
    name: str
    # The class that it belongs to, if any.
    owner: str
    lines: range
    mentions: frozenset[str]
    in_tests: bool


class SourceFile(Protocol):
    text: Text
    regions: list[Region]

    def edits(self, region: Region) -> Iterator[Edit]:
        """Every single edit to a region's code. Strings and comments are left alone."""

    def accepts(self, edit: Edit) -> bool:
        """False if the edited file is known not to compile."""
        return True
