"""Describes the patch of a text file without its text, and recognises it on another base.

A patch holds a short mark for each line of its base. A verifier aligns those with the base that it
has, which tells where each hunk belongs, so it needs no commit from before a rebase. The marks
only place the hunks: what they remove and add is covered by a whole SHA-256.
"""

import hashlib
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import NamedTuple

import pygit2
from pygit2.enums import DiffOption

from korg.ledger.canonical import Json

_MARK_DIGITS = 4


class Hunk(NamedTuple):
    # The number of old lines before it.
    start: int
    removed: int
    added: int


def lines_of(data: bytes) -> list[bytes]:
    """The lines with their ends, so that a CR or a missing final newline makes another line."""
    return BytesIO(data).readlines()


def hunks_between(old: bytes, new: bytes, how: DiffOption = DiffOption.NORMAL) -> list[Hunk]:
    patch = pygit2.Patch.create_from(old, new, flag=DiffOption.FORCE_TEXT | how, context_lines=0)
    # A hunk that removes nothing names the line before its place.
    return [Hunk(h.old_start - bool(h.old_lines), h.old_lines, h.new_lines) for h in patch.hunks]


def removed_lines(hunks: Sequence[Hunk]) -> set[int]:
    """Their indexes in the old version."""
    return {n for hunk in hunks for n in range(hunk.start, hunk.start + hunk.removed)}


def added_lines(hunks: Sequence[Hunk]) -> Iterator[int]:
    """Their indexes in the new version."""
    shift = 0
    for start, removed, added in hunks:
        yield from range(start + shift, start + shift + added)
        shift += added - removed


def patch_of(old: bytes, new: bytes, hunks: Sequence[Hunk]) -> Json:
    before = lines_of(old)
    digest = _digest(before, lines_of(new), hunks)
    return {"base": _marks(before), "hunks": list(map(list, hunks)), "sha256": digest}


def is_same_patch(patch: Json, old: bytes, new: bytes) -> bool:
    """Whether `new` is `old` with the patch's hunks in their places, and with no other change."""
    before, after, hunks = lines_of(old), lines_of(new), [Hunk(*each) for each in patch["hunks"]]
    then, now = _mark_a_line(patch["base"]), _mark_a_line(_marks(before))
    # Git merges by either kind of diff, and they can align repeated lines differently.
    for how in (DiffOption.NORMAL, DiffOption.PATIENCE):
        placed = _placed(hunks, hunks_between(then, now, how))
        if placed is not None and _digest(before, after, placed) == patch["sha256"]:
            return True
    return False


def _placed(hunks: Sequence[Hunk], of_base: list[Hunk]) -> list[Hunk] | None:
    """The hunks after the base's own changes. None if one of those is in the same place."""
    placed, shift, waiting = [], 0, of_base[::-1]
    for hunk in hunks:
        while waiting and waiting[-1].start + waiting[-1].removed <= hunk.start:
            other = waiting.pop()
            # Nothing says which of two insertions at one place goes first.
            if other.start == hunk.start and not hunk.removed:
                return None
            shift += other.added - other.removed
        if waiting and waiting[-1].start < hunk.start + hunk.removed:
            return None
        placed.append(hunk._replace(start=hunk.start + shift))
    return placed


def _digest(before: list[bytes], after: list[bytes], hunks: Sequence[Hunk]) -> str | None:
    """The hash of what the hunks remove and add. None if the versions differ anywhere else."""
    digest, old, new = hashlib.sha256(), 0, 0
    for start, removed, added in hunks:
        place = new + start - old
        if start < old or before[old:start] != after[new:place]:
            return None
        old, new = start + removed, place + added
        for text in (b"".join(before[start:old]), b"".join(after[place:new])):
            digest.update(b"%d\n%b" % (len(text), text))
    whole = old <= len(before) and new <= len(after) and before[old:] == after[new:]
    return digest.hexdigest() if whole else None


def _marks(lines: list[bytes]) -> str:
    return "".join(hashlib.sha256(line).hexdigest()[:_MARK_DIGITS] for line in lines)


def _mark_a_line(marks: str) -> bytes:
    starts = range(0, len(marks), _MARK_DIGITS)
    return "".join(f"{marks[n : n + _MARK_DIGITS]}\n" for n in starts).encode()
