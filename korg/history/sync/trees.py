"""Lists the objects that sync carries, and checks that no tree writes outside or into `.git`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from korg.errors import Refusal
from korg.history.events import AgentToolCall, Forgotten, TreeArgs, body_of
from korg.history.project import Project
from korg.history.read import dropped_seqs
from korg.history.storage import References
from korg.ledger.events import Event
from korg.spelling import folded
from korg.text import one_line
from korg.workspace.objects import EMPTY_TREE, FOLDER, LINK, Store
from korg.workspace.paths import parents
from korg.workspace.trees import Snapshot, read_meta

MOST_PATHS = 5_000_000
DEEPEST = 256

# HFS+ passes over these characters in a name.
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
# NTFS passes over dots and spaces at the end, has streams after a colon, and short names.
_GIT = re.compile(r"(?:\.git|git~1)[. ]*(?::.*)?", re.DOTALL)


@dataclass
class Needs:
    """What some events need of a store. Of a private part there is only the id."""

    # Each with the path at which it was first met.
    trees: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    # The trees' and files' ids in meta parts, which hold names and no file's content.
    bookkeeping: set[str] = field(default_factory=set)
    private: set[str] = field(default_factory=set)
    blobs: dict[str, int] = field(default_factory=dict)
    snapshots: set[tuple[str, str]] = field(default_factory=set)


def needs_of(project: Project, events: Iterable[Event]) -> Needs:
    """Lists what the events need, and reads only trees. Raises unless each is there and safe."""
    walk, dropped = _Walk(project.store), dropped_seqs(project.ledger)
    for event in events:
        # Exact, so that no snapshot escapes the check in a blob that arrives later.
        references = References(event, project.ledger, exact=True)
        if event.has_snapshot and not references.snapshots:
            raise Refusal(f"The snapshot of event {event.seq} cannot be read.")
        for blob in references.blobs:
            walk.needs.blobs.setdefault(blob.sha256, event.seq)
        # A text that is not there must be accounted for as a blob is.
        walk.needs.blobs |= dict.fromkeys(event.absent, event.seq)
        walk.needs.private.update(each.private for each in references.snapshots.values())
        walk.needs.private.update(references.copies.values())
        if event.seq not in dropped and event.type != Forgotten.TYPE:
            walk.add(event, references)
    return walk.needs


class _Walk:
    def __init__(self, store: Store) -> None:
        self._store, self._reader = store, store.reader()
        self.needs = Needs()
        # How many paths each tree has below it, and how many levels.
        self._shapes: dict[str, tuple[int, int]] = {EMPTY_TREE: (0, 0)}
        self._seq = 0

    def add(self, event: Event, references: References) -> None:
        self._seq = event.seq
        for snapshot in references.snapshots.values():
            if (snapshot.tree, snapshot.meta) not in self.needs.snapshots:
                self.needs.snapshots.add((snapshot.tree, snapshot.meta))
                self._add_snapshot(snapshot)
        for tree in references.trees.values():
            self._add_tree(tree, "", 0)
        # What the leader merged into a worker's folder, which blame follows.
        call = body_of(event) if event.tag("worker") else None
        merged = call.args_as(TreeArgs).tree if isinstance(call, AgentToolCall) else None
        if merged and self._is_public_tree(merged):
            self._add_tree(merged, "", 0)

    def _is_public_tree(self, oid: str) -> bool:
        known = bool(re.fullmatch("[0-9a-f]{40}", oid)) and self._reader.has(oid)
        return known and oid not in self.needs.private and self._store.open(oid)[0] == "tree"

    def _add_snapshot(self, snapshot: Snapshot) -> None:
        self._add_tree(snapshot.tree, "", 0)
        self._add_tree(snapshot.meta, "", 0)
        self.needs.bookkeeping.update(e.oid for e in self._store.read_tree(snapshot.meta).values())
        meta = read_meta(self._store, snapshot)
        for path in (*meta.empty_folders, *meta.permissions.exceptions, *meta.absent):
            if any(map(_is_unsafe, path.removesuffix("/").split("/"))):
                raise self._unsafe(path, "could lead out of the folder or into .git")
        for path in meta.empty_folders:
            if any(self._links(snapshot.tree, [*parents(path), path])):
                raise self._unsafe(path, "is a folder behind a symlink")

    def _links(self, tree: str, steps: list[str]) -> Iterator[bool]:
        for step in steps:
            name = step.rpartition("/")[2]
            entries = self._store.read_tree(tree)
            links = (other for other, entry in entries.items() if entry.mode == LINK)
            yield _folded(name) in map(_folded, links)
            if name not in entries or entries[name].mode != FOLDER:
                return
            tree = entries[name].oid

    def _add_tree(self, oid: str, path: str, depth: int) -> tuple[int, int]:
        if oid not in self._shapes and depth <= DEEPEST:
            self.needs.trees[oid] = path
            self._shapes[oid] = self._add_entries(oid, path, depth)
        paths, levels = self._shapes.get(oid, (0, 0))
        if depth + levels > DEEPEST or paths > MOST_PATHS:
            raise Refusal(
                f"A snapshot of event {self._seq} has more than {MOST_PATHS:,} paths or "
                f"{DEEPEST} levels of folders, the limit."
            )
        return paths, levels

    def _add_entries(self, oid: str, folder: str, depth: int) -> tuple[int, int]:
        entries = self._store.read_tree(oid)
        links = {_folded(name) for name, entry in entries.items() if entry.mode == LINK}
        paths, levels = len(entries), 0
        for name, entry in entries.items():
            if _is_unsafe(name):
                raise self._unsafe(folder + name, "could lead out of the folder or into .git")
            if entry.mode != FOLDER:
                self.needs.files.setdefault(entry.oid, folder + name)
            elif links and _folded(name) in links:
                raise self._unsafe(folder + name, "is a folder that some disks take for a symlink")
            else:
                below = self._add_tree(entry.oid, f"{folder}{name}/", depth + 1)
                paths, levels = paths + below[0], max(levels, below[1] + 1)
        return paths, levels

    def _unsafe(self, path: str, why: str) -> Refusal:
        return Refusal(f"In a snapshot of event {self._seq}, {one_line(path, 200)} {why}.")


def _folded(name: str) -> str:
    """A form of the name that is equal for names which some disk takes for the same one."""
    return folded(_INVISIBLE.sub("", name))


def _is_unsafe(name: str) -> bool:
    steps = _folded(name).split("\\")
    return name in ("", ".") or ".." in steps or any(map(_GIT.fullmatch, steps))
