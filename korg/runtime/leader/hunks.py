"""Cuts a change into hunks, and builds the tree that has only some of them."""

from collections.abc import Collection
from dataclasses import dataclass
from difflib import SequenceMatcher

from korg.workspace.objects import Store
from korg.workspace.trees import Change, changes

# A longer file is one hunk, as comparing its lines could take minutes.
MAX_LINES = 5000


@dataclass(frozen=True)
class Hunk:
    """Lines of the original file, from index `start`, and what takes their place."""

    change: Change
    start: int
    old: tuple[bytes, ...]
    new: tuple[bytes, ...]


def hunks_of(store: Store, change: Change) -> list[Hunk]:
    """The hunks of one file, in order. A file that is new or gone, or has a new mode, is one.

    So is a file that is too large to compare by lines, and its hunk has none.
    """
    if store.is_large(change.before, change.after):
        return [Hunk(change, 0, (), ())]
    old, new = (_lines(store, blob) for blob in (change.before, change.after))
    if change.before_mode != change.after_mode or max(len(old), len(new)) > MAX_LINES:
        return [Hunk(change, 0, old, new)]
    codes = SequenceMatcher(None, old, new).get_opcodes()
    return [Hunk(change, a, old[a:b], new[c:d]) for kind, a, b, c, d in codes if kind != "equal"]


def tree_with(store: Store, base: str, hunks: Collection[Hunk]) -> str:
    """`base` with these hunks of a change to it."""
    entries = {}
    for change in dict.fromkeys(hunk.change for hunk in hunks):
        mode, oid = change.after_mode, change.after
        if oid and not store.is_large(change.before, oid):
            lines = list(_lines(store, change.before))
            for hunk in sorted((h for h in hunks if h.change == change), key=lambda h: -h.start):
                lines[hunk.start : hunk.start + len(hunk.old)] = hunk.new
            oid = store.write_blob(b"".join(lines))
        entries[change.path] = (mode, oid) if mode and oid else None
    return store.edited(base, entries)


def is_part_of(store: Store, base: str, part: str, whole: str) -> bool:
    """Whether the tree `part` is `base` with some of the hunks that lead to `whole`."""
    by_path = {change.path: change for change in changes(store, base, whole)}
    return all(
        change.path in by_path and _has_only_hunks_of(store, change, by_path[change.path])
        for change in changes(store, base, part)
    )


def _has_only_hunks_of(store: Store, part: Change, whole: Change) -> bool:
    if part == whole or part.after_mode != whole.after_mode:
        return part == whole
    if store.is_large(whole.before, whole.after, part.after):
        return False
    old, text = _lines(store, whole.before), b"".join(_lines(store, part.after))
    # The offsets in `text` that some choice among the hunks so far leads to.
    reached, at = {0}, 0
    for hunk in hunks_of(store, whole):
        ways = [b"".join(old[at : hunk.start] + side) for side in (hunk.old, hunk.new)]
        reached = {n + len(way) for n in reached for way in ways if text.startswith(way, n)}
        at = hunk.start + len(hunk.old)
    return any(text[n:] == b"".join(old[at:]) for n in reached)


def _lines(store: Store, blob: str | None) -> tuple[bytes, ...]:
    return tuple(store.read_blob(blob).splitlines(keepends=True)) if blob else ()
