"""Explains where an undo or a redo conflicts with later work, without showing any line's text."""

from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass

from korg.errors import KorgError, Refusal
from korg.history.events import AnyEvent
from korg.history.read import (
    Author,
    Timeline,
    author_of,
    short_agent,
    snapshot_of,
    state_at,
    state_before,
)
from korg.history.restore.operation import Present
from korg.text import count, one_line, some
from korg.workspace.objects import Store, Tree
from korg.workspace.restore import Clash
from korg.workspace.trees import Change, Snapshot, changes, private_files


@dataclass(frozen=True)
class Conflict:
    """A path that cannot be merged, and who changed it since."""

    path: str
    reason: str
    # The first and last line of each stretch, in the file as it is now.
    lines: list[tuple[int, int]]
    authors: list[Author]

    def __str__(self) -> str:
        spans = [str(a) if a == b else f"{a}-{b}" for a, b in self.lines]
        noun = "line" if len(spans) == 1 and "-" not in spans[0] else "lines"
        where = f", {noun} {some(spans)}" if spans else ""
        who = f", by {some([_named(author) for author in self.authors], 3)}" if self.authors else ""
        return f"{one_line(self.path)}{where}: {self.reason}{who}"


class Conflicted(Refusal):
    """Nothing was changed, because of `conflicts`."""

    def __init__(self, conflicts: list[Conflict], first: int, noun: str) -> None:
        paths = [conflict.path for conflict in conflicts]
        super().__init__(
            f"The {noun} conflicts with later work in {count(len(paths), 'path')} "
            f"({some(paths, 3)}), so nothing was changed.",
            f"Undo the later work first, or give it up: `korg rewind --before {first} -- PATH`.",
        )
        self.conflicts = conflicts


def explained(
    present: Present, clashes: list[Clash], after: int, undone: Container[int]
) -> list[Conflict]:
    """Adds who changed each path since the event `after`, other than the steps `undone`."""
    store, snapshot = present.project.store, present.snapshot
    later = [(a, c) for a, c in _later(present, after) if a.seq not in undone]
    trees = Tree(store, snapshot.tree), Tree(store, private_files(store, snapshot))
    conflicts = []
    for clash in clashes:
        now = trees[0].file(clash.path) or trees[1].file(clash.path)
        lines = [span for span, _ in _contested(store, clash, now.oid if now else None)]
        touched = [(a, c) for a, c in later if _related(c.path, clash.path)]
        exact = [a for a, change in touched if lines and _alters(store, clash, change)]
        authors = list(dict.fromkeys(exact or [author for author, _ in touched]))
        conflicts.append(Conflict(clash.path, clash.reason, lines, authors))
    return conflicts


def _later(present: Present, after: int) -> Iterator[tuple[Author, Change]]:
    ledger, store = present.project.ledger, present.project.store
    folder_id = present.recorder.folder_id
    for event in Timeline(ledger).find(after=after, snapshot_of=folder_id):
        if (listed := AnyEvent.of(event, ledger).changes) is not None:
            found = _private(store, state_before(ledger, folder_id, event)[1], snapshot_of(event))
            yield from ((author_of(ledger, event), change) for change in listed + found)
    last, now = state_at(ledger, folder_id), present.snapshot
    for change in changes(store, last.tree, now.tree) + _private(store, last, now):
        yield Author(None, None, None), change


def _private(store: Store, before: Snapshot, after: Snapshot) -> list[Change]:
    if before.private != after.private:
        # A snapshot in between may have been dropped.
        with suppress(KorgError):
            return changes(store, private_files(store, before), private_files(store, after))
    return []


def _related(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or other.startswith(f"{one}/")


def _alters(store: Store, clash: Clash, change: Change) -> bool:
    with suppress(KorgError):
        old, new = (_contested(store, clash, oid) for oid in (change.before, change.after))
        return [text for _, text in old] != [text for _, text in new]
    return True


def _contested(
    store: Store, clash: Clash, oid: str | None
) -> list[tuple[tuple[int, int], list[bytes]]]:
    """Where the blob `oid` differs in or beside the step's lines, and how."""
    import pygit2

    if not (clash.blobs and oid):
        return []
    if store.is_large(*clash.blobs, oid):
        return [((0, 0), [oid.encode()])]
    found, left, now = map(store.read_blob, (*clash.blobs, oid))
    own, later = (pygit2.Patch.create_from(left, text, context_lines=0) for text in (found, now))

    def span(hunk: pygit2.DiffHunk) -> tuple[int, int]:
        start = hunk.old_start + (hunk.old_lines == 0)
        return start, start + hunk.old_lines

    spans = [span(hunk) for hunk in own.hunks]
    return [
        (
            (max(hunk.new_start, 1), max(hunk.new_start + hunk.new_lines - 1, hunk.new_start, 1)),
            [line.raw_content for line in hunk.lines],
        )
        for hunk in later.hunks
        if any(start <= span(hunk)[1] and span(hunk)[0] <= end for start, end in spans)
    ]


def _named(author: Author) -> str:
    if author.seq is None:
        return "an edit not recorded yet (you?)"
    who = author.restore or (short_agent(author.agent) if author.agent else "no agent")
    return f"event {author.seq} ({who})"
