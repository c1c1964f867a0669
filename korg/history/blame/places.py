"""A folder at one moment of a ledger, and the changes that led up to it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from korg.history.projects import Project
from korg.history.states import last_snapshot, snapshot_of
from korg.ledger.blobs import MissingBlob
from korg.ledger.canonical import Json
from korg.ledger.events import REWIND, Event
from korg.workspace.diff import changes
from korg.workspace.snapshot import Snapshot
from korg.workspace.store import Tree


@dataclass(frozen=True)
class Place:
    """A branch just after `seq`."""

    project: Project
    branch: str
    seq: int

    @classmethod
    def after(cls, project: Project, event: Event) -> "Place":
        return cls(project, event.branch or project.ledger.id, event.seq)

    @classmethod
    def before(cls, project: Project, event: Event) -> "Place":
        """As the step that `event` closes found it."""
        return replace(cls.after(project, event), seq=event.started or event.seq - 1)

    def snapshot(self) -> Snapshot:
        return last_snapshot(self.project.ledger, self.branch, self.seq)

    def blob(self, path: str) -> str | None:
        return blob_in(self.project, self.snapshot().tree, path)

    def first(self) -> Event:
        return next(self.project.ledger.find(snapshot_of=self.branch))

    def history(self) -> Iterator[tuple[Event, list[Json]]]:
        """Each event that changed files, newest first. A rewind leads straight to its target."""
        through = self.seq
        while through:
            find = self.project.ledger.find
            holders, through = find(snapshot_of=self.branch, through=through, newest_first=True), 0
            for event in holders:
                if event.type == REWIND:
                    through = event.body["target_seq_id"]
                    break
                if event.body.get("changes"):
                    yield event, self.changes_of(event)

    def changes_of(self, event: Event) -> list[Json]:
        listed = event.body.get("changes", [])
        # Unpacking is the slow part of a long history, and plain paths need none.
        if isinstance(listed, list) and all(isinstance(c.get("path"), str) for c in listed):
            return listed
        try:
            return list(self.project.ledger.unpack(listed))
        except MissingBlob:
            trees = Place.before(self.project, event).snapshot().tree, snapshot_of(event).tree
            return [vars(change) for change in changes(self.project.store, *trees)]


def blob_in(project: Project, tree: str, path: str) -> str | None:
    entry = Tree(project.store, tree).file(path)
    return entry.oid if entry else None
