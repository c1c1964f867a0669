"""What the ledger needs of the store.

No list of event types decides that: whatever looks like an id, anywhere in an event or its blobs,
keeps that object and all below it.
"""

import json
import re
from collections.abc import Container
from dataclasses import fields

from korg.history.forks.merge_bases import merge_bases
from korg.history.project.projects import Project
from korg.history.read.forgotten import forgotten
from korg.history.record.space import scan_cache
from korg.history.travel import FORGOTTEN
from korg.ledger.blobs import MissingBlob
from korg.ledger.events import Event
from korg.ledger.journal import DamagedLedger
from korg.workspace.objects.reach import Reach
from korg.workspace.objects.store import Store
from korg.workspace.scan.cache import load_cache
from korg.workspace.trees.snapshot import Snapshot

_HEX = re.compile(rb"[0-9a-f]{40,}")
_PARTS = [part.name for part in fields(Snapshot)]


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
