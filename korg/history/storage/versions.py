"""Every version of every file that a project's snapshots hold, and every blob of its events."""

from collections import defaultdict
from contextlib import suppress

from korg.history.forks.merge_bases import merge_bases
from korg.history.project.projects import Project
from korg.history.runs import CANDIDATE
from korg.history.travel import FORGOTTEN, SNAPSHOTS_DROPPED
from korg.ledger.events import Event
from korg.workspace.objects.database import BadObject
from korg.workspace.objects.formats import FOLDER
from korg.workspace.trees.meta import private_files
from korg.workspace.trees.snapshot import Snapshot

_SNAPSHOT_FIELDS = ("before", "after", "target", "pins")
_SNAPSHOT_PARTS = {"tree", "private", "meta"}
# Blobs that korg needs to read its history. They hold paths and ids, and no file's text.
_NEEDED_FIELDS = ("changes", "closing", "redacted")
_NEEDED_TYPES = (FORGOTTEN, SNAPSHOTS_DROPPED)


class Versions:
    def __init__(self, project: Project) -> None:
        self._store = project.store
        self._met: set[tuple[str, str]] = set()
        # The paths that each file version had.
        self.paths: dict[str, set[str]] = defaultdict(set)
        # The versions whose ids are in some event's list of changes.
        self.published: set[str] = set()
        # The events that name each blob.
        self.blobs: dict[str, list[int]] = defaultdict(list)
        # Objects and blobs that are korg's own bookkeeping.
        self.needed: set[str] = set()
        for event in project.ledger.find():
            self._add_blobs(event)
            self._add_snapshots(event)
        for tree in merge_bases(project):
            self._walk(tree)

    def _add_blobs(self, event: Event) -> None:
        for reference in event.body.get("payload_refs", []):
            self.blobs[reference["sha256"]].append(event.seq)
            if event.type in _NEEDED_TYPES or reference["label"].split(".")[0] in _NEEDED_FIELDS:
                self.needed.add(reference["sha256"])

    def _add_snapshots(self, event: Event) -> None:
        if isinstance(changes := event.body.get("changes"), list):
            self.published.update(c.get(side) for c in changes for side in ("before", "after"))
        if event.type == CANDIDATE:
            self._walk(event.body["tree"])
        for value in map(event.body.get, _SNAPSHOT_FIELDS):
            if isinstance(value, dict) and value.keys() == _SNAPSHOT_PARTS:
                snapshot = Snapshot(**value)
                self._walk(snapshot.tree)
                # gc may have dropped it.
                with suppress(BadObject):
                    self._walk(private_files(self._store, snapshot))
                    for part in (snapshot.meta, snapshot.private):
                        self.needed.update(e.oid for e in self._store.read_tree(part).values())

    def _walk(self, tree: str) -> None:
        pending = [("", tree)]
        while pending:
            prefix, oid = place = pending.pop()
            if place in self._met:
                continue
            self._met.add(place)
            with suppress(BadObject):
                for name, entry in self._store.read_tree(oid).items():
                    if entry.mode == FOLDER:
                        pending.append((f"{prefix}{name}/", entry.oid))
                    else:
                        self.paths[entry.oid].add(prefix + name)
