"""What the ledger needs of the store.

No list of event types decides that: whatever looks like an id, anywhere in an event or its blobs,
keeps that object and all below it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import fields

from korg.history.forks.merge_bases import merge_bases
from korg.history.project.projects import Project
from korg.history.read.forgotten import forgotten
from korg.history.record.space import scan_cache
from korg.history.runs import CANDIDATE
from korg.history.travel import FORGOTTEN, SNAPSHOTS_DROPPED
from korg.ledger.blobs import MissingBlob
from korg.ledger.events import Event
from korg.ledger.lines import DamagedLedger
from korg.workspace.objects.database import BadObject
from korg.workspace.objects.formats import FOLDER
from korg.workspace.objects.reach import Reach
from korg.workspace.objects.store import Store
from korg.workspace.scan.cache import load_cache
from korg.workspace.trees.meta import private_files
from korg.workspace.trees.snapshot import Snapshot

_HEX = re.compile(rb"[0-9a-f]{40,}")
_PARTS = [part.name for part in fields(Snapshot)]
_SNAPSHOT_FIELDS = ("before", "after", "target", "pins")
_SNAPSHOT_PARTS = {"tree", "private", "meta"}
# Blobs that korg needs to read its history. They hold paths and ids, and no file's text.
_NEEDED_FIELDS = ("changes", "closing", "redacted")
_NEEDED_TYPES = (FORGOTTEN, SNAPSHOTS_DROPPED)


class Roots:
    """Reads the ledger once, and then only what was added."""

    def __init__(
        self, project: Project, given_up: Container[int], stored: Container[str] = ()
    ) -> None:
        """The events `given_up` keep their blobs, and no object."""
        self._project, self._ledger, self._given_up = project, project.ledger, given_up
        # The project's own reader may still have a pack open that was erased since.
        self.store = Store(project.store.path)
        self.reach = Reach(self.store, stored)
        self.blobs: set[str] = set()
        self.read_through = 0
        self._searched: set[str] = set()
        self._lost_blobs: dict[str, str] = {}
        self._never_stored: set[str] = set()

    def catch_up(self) -> None:
        # The tip comes first, so that every pack that these events need is seen.
        tip = self._ledger.last()
        self.reach.refresh()
        for event in self._ledger.find(after=self.read_through, through=tip.seq if tip else 0):
            self.blobs.update(found for found in hex_in(event) if len(found) == 64)
            if event.seq not in self._given_up and event.type != FORGOTTEN:
                self.add(event)
            self.read_through = event.seq
        # Nobody knows what the events behind the damage need.
        if damage := self._ledger.damage():
            raise DamagedLedger(self._ledger.path, damage)

    def add(self, event: Event) -> None:
        # Where a snapshot is known to be one, its absence is damage.
        for parts in snapshots_in(event).values():
            for part, tree in parts.items():
                self.reach.add_tree(tree, f"{part}/".encode())
        named = hex_in(event)
        for reference in event.body.get("payload_refs", []):
            named += self._hex_in_blob(reference["sha256"])
        for found in named:
            if len(found) == 40:
                self.reach.add_if_stored(found)

    def add_merge_bases(self) -> None:
        """They stay at any age, as the fork cannot be applied without them."""
        for tree in merge_bases(self._project):
            self.reach.add_if_stored(tree)

    def add_unnamed(self, handed_out: set[str]) -> None:
        """Keep what an event may be about to name: ids in use, and those that a scan may reuse."""
        self.reach.refresh()
        top = load_cache(scan_cache(self._project)).listings.get(b"")
        missing = set(self.reach.missing)
        for oid in (*((top and top.trees) or ()), *sorted(handed_out)):
            self.reach.add_if_stored(oid)
        # A refused merge with a fork leaves trees whose files are only in the fork's store.
        self._never_stored |= self.reach.missing - missing

    def problems(self) -> list[str]:
        """What is missing or damaged, other than by `korg forget`."""
        objects, blobs = forgotten(self._ledger)
        missing = sorted(self.reach.missing - objects - self._never_stored)
        return [
            *(f"Object {oid} in the snapshot store is missing." for oid in missing),
            *(error.message for error in self.reach.damaged.values()),
            *(message for sha256, message in self._lost_blobs.items() if sha256 not in blobs),
        ]

    def _hex_in_blob(self, sha256: str) -> list[str]:
        if sha256 in self._searched:
            return []
        self._searched.add(sha256)
        try:
            return hex_in_bytes(self._ledger.blobs.get(sha256))
        except MissingBlob as error:
            self._lost_blobs[sha256] = error.message
            return []


def snapshots_in(event: Event) -> dict[str, dict[str, str]]:
    """The tree of each part, by the field that holds the snapshot."""
    return {
        name: {part: value[part] for part in _PARTS}
        for name in ("before", "after", "target", "pins", "kept")
        if isinstance(value := event.body.get(name), dict) and value.keys() == set(_PARTS)
    }


def hex_in(event: Event) -> list[str]:
    return hex_in_bytes(json.dumps(event.body).encode())


def hex_in_bytes(data: bytes) -> list[str]:
    return [found.decode() for found in _HEX.findall(data)]


class FileVersions:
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
