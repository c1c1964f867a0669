"""Following lines from one version of a file to another."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import Self

import pygit2

_FORCE_TEXT = pygit2.enums.DiffOption.FORCE_TEXT


def plain(data: bytes) -> bytes:
    """Whoever changes only how lines end has not written them."""
    text = data.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
    return text + b"\n" if text and not text.endswith(b"\n") else text


@dataclass(frozen=True)
class Sought:
    """A version of the file. `numbers` has each line's number in the blamed one, or 0."""

    oid: str
    text: bytes
    numbers: list[int]

    @classmethod
    def whole(cls, oid: str, data: bytes) -> Self:
        text = plain(data)
        return cls(oid, text, list(range(1, text.count(b"\n") + 1)))

    def __bool__(self) -> bool:
        return any(self.numbers)

    def split(self, oid: str, data: bytes) -> tuple["Sought", "Sought"]:
        """The lines that another version has too, as they lie there, and the rest."""
        text = plain(data)
        found, rest = self.numbers.copy(), [0] * len(self.numbers)
        patch = pygit2.Patch.create_from(text, self.text, flag=_FORCE_TEXT, context_lines=0)
        for hunk in reversed(patch.hunks):
            # A hunk that adds nothing names the line before its place.
            start = hunk.new_start - bool(hunk.new_lines)
            added = slice(start, start + hunk.new_lines)
            rest[added] = self.numbers[added]
            found[added] = [0] * hunk.old_lines
        return Sought(oid, text, found), Sought(self.oid, self.text, rest)


def likeness(a: bytes, b: bytes) -> float:
    """The share of the longer version's distinct lines that both have. Blank lines do not count."""
    ours, theirs = ({line.strip() for line in plain(x).split(b"\n")} - {b""} for x in (a, b))
    return len(ours & theirs) / max(len(ours), len(theirs), 1)
