"""Follows lines from one version of a file to another."""

from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self


def plain(data: bytes) -> bytes:
    """The text without a BOM and with LF line ends, as changing those is not writing a line."""
    text = data.removeprefix(BOM_UTF8)
    # Looking for one byte is many times quicker than for two.
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    return text + b"\n" if text and not text.endswith(b"\n") else text


@dataclass(frozen=True)
class TracedLines:
    """A version of the file. `numbers` has each line's number in the blamed version, or 0."""

    oid: str
    text: bytes
    numbers: list[int]

    @classmethod
    def whole(cls, oid: str, data: bytes) -> Self:
        text = plain(data)
        return cls(oid, text, list(range(1, text.count(b"\n") + 1)))

    def __bool__(self) -> bool:
        return any(self.numbers)

    def split(self, oid: str, data: bytes) -> tuple["TracedLines", "TracedLines"]:
        """The lines that another version has too, as they lie there, and the rest."""
        text = plain(data)
        found, rest = self.numbers.copy(), [0] * len(self.numbers)
        skipped, old, new = _middles(text, self.text)
        for start, removed, written in reversed(_hunks(old, new)):
            added = slice(skipped + start, skipped + start + written)
            rest[added] = self.numbers[added]
            found[added] = [0] * removed
        return TracedLines(oid, text, found), TracedLines(self.oid, self.text, rest)


def _hunks(old: bytes, new: bytes) -> list[tuple[int, int, int]]:
    """For each hunk, the lines of `new` before it, and how many lines it removes and adds."""
    if set(old.split(b"\n")[:-1]).isdisjoint(new.split(b"\n")[:-1]):
        return [(0, old.count(b"\n"), new.count(b"\n"))]
    # Slow to import, and many edits need no diff.
    import pygit2

    flag = pygit2.enums.DiffOption.FORCE_TEXT
    hunks = pygit2.Patch.create_from(old, new, flag=flag, context_lines=0).hunks
    # A hunk that adds nothing names the line before its place.
    return [(h.new_start - bool(h.new_lines), h.old_lines, h.new_lines) for h in hunks]


def _middles(a: bytes, b: bytes) -> tuple[int, bytes, bytes]:
    """How many lines both begin with, and each without the lines that both begin or end with.

    Most edits are small, and a diff of the whole file would take most of blame's time.
    """
    head = _longest(a, b, lambda low, high: a[low:high] == b[low:high])
    head = a.rfind(b"\n", 0, head) + 1
    skipped, a, b = a.count(b"\n", 0, head), a[head:], b[head:]
    tail = _longest(a, b, lambda low, high: a[-high : -low or None] == b[-high : -low or None])
    # The first newline of the shared end may close lines that differ.
    tail = len(a[len(a) - tail :].partition(b"\n")[2])
    return skipped, a[: len(a) - tail], b[: len(b) - tail]


def _longest(a: bytes, b: bytes, shared: Callable[[int, int], bool]) -> int:
    """The length that `a` and `b` share, by a binary search that compares no part twice."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if shared(low, middle) else (low, middle - 1)
    return low


def likeness(a: bytes, b: bytes) -> float:
    """The share of the longer version's distinct lines that both have. Blank lines do not count."""
    ours, theirs = ({line.strip() for line in plain(x).split(b"\n")} - {b""} for x in (a, b))
    return len(ours & theirs) / max(len(ours), len(theirs), 1)
