"""Reads a large file a stretch at a time, or only the stretch in which two versions differ."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from korg.workspace.content import MOST_IN_MEMORY, PART
from korg.workspace.objects import Store

# A patch's three lines of context, and one that a piece's end may have cut.
_MARGIN = 4
_IN_LINE = bytes(range(256)).replace(b"\n", b"")


class Excerpts(NamedTuple):
    old: bytes
    new: bytes
    # How many lines come before both.
    skipped: int


def whole_lines(
    parts: Iterable[bytes], longest: int = PART, in_line: bytes = _IN_LINE
) -> Iterator[bytes]:
    """The bytes in stretches that end where a line does, which is at any byte not `in_line`.

    Only a line of twice `longest` bytes is cut, and no part of it is shorter than `longest`.
    """
    held = bytearray()
    for part in parts:
        held += part
        while len(held) >= 2 * longest:
            end = len(held[: 2 * longest].rstrip(in_line)) or longest
            yield bytes(held[:end])
            del held[:end]
    yield bytes(held)


def excerpts(store: Store, before: str | None, after: str | None) -> Excerpts | None:
    """Whole lines that hold each difference, with its context. None if they are too many."""
    sides = [store.content(oid) if oid else None for oid in (before, after)]
    if all(side is None or side.size <= MOST_IN_MEMORY for side in sides):
        old_text, new_text = (side.whole() if side else b"" for side in sides)
        return Excerpts(old_text, new_text, 0)
    if not (before and after):
        return None
    old, new = list(store.pieces(before)), list(store.pieces(after))
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    if same is None and not (same := min(len(old), len(new))):
        return None
    ends = zip(reversed(old[same:]), reversed(new[same:]), strict=False)
    tail = next((n for n, (a, b) in enumerate(ends) if a != b), min(len(old), len(new)) - same)

    def read(oid: str, rows: list[tuple[str, int]]) -> bytes:
        return b"".join(store.read_piece(oid, piece) for piece, _ in rows)

    def margin(rows: list[tuple[str, int]]) -> int:
        """How many of these pieces it takes to have enough lines."""
        lines = 0
        for taken, row in enumerate(rows, 1):
            if (lines := lines + read(before, [row]).count(b"\n")) >= _MARGIN:
                return taken
        return len(rows)

    start = same - margin(old[:same][::-1])
    tail -= margin(old[len(old) - tail :])
    stretches = [rows[start : len(rows) - tail] for rows in (old, new)]
    if any(sum(size for _, size in rows) > MOST_IN_MEMORY for rows in stretches):
        return None
    texts = [read(before, stretches[0]), read(after, stretches[1])]
    if tail:
        texts = [text[: text.rindex(b"\n") + 1] for text in texts]
    if not start:
        return Excerpts(texts[0], texts[1], 0)
    skipped = sum(read(before, [row]).count(b"\n") for row in old[:start]) + 1
    return Excerpts(texts[0].partition(b"\n")[2], texts[1].partition(b"\n")[2], skipped)
