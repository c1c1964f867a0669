"""A folder at one moment of a ledger, and the changes that led up to it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from korg.history.authorship.outline import outlines
from korg.history.project.projects import Project
from korg.history.read.states import last_snapshot, snapshot_of
from korg.ledger.blobs import MissingBlob
from korg.ledger.canonical import Json
from korg.ledger.events import REWIND, Event
from korg.workspace.objects.store import Tree
from korg.workspace.trees.diff import changes
from korg.workspace.trees.snapshot import Snapshot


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

    def history(self) -> Iterator[tuple[int, list[Json]]]:
        """Each seq with its changes, newest first. A rewind leads straight to its target."""
        ledger, through = self.project.ledger, self.seq
        for outline in reversed(outlines(ledger, self.branch)):
            seq, body = outline.seq_id, outline.event
            if seq > through:
                continue
            if body.event_type == REWIND:
                through = body.target_seq_id
            elif _is_plain(body.changes):
                yield seq, body.changes
            else:
                yield seq, self.changes_of(ledger.event(seq))

    def changes_of(self, event: Event) -> list[Json]:
        try:
            return list(self.project.ledger.unpack(event.body.get("changes", [])))
        except MissingBlob:
            trees = Place.before(self.project, event).snapshot().tree, snapshot_of(event).tree
            return [vars(change) for change in changes(self.project.store, *trees)]


def blob_in(project: Project, tree: str, path: str) -> str | None:
    entry = Tree(project.store, tree).file(path)
    return entry.oid if entry else None


def _is_plain(stored: object) -> bool:
    """Whether a list of changes needs no unpacking."""
    return isinstance(stored, list) and all(isinstance(each.get("path"), str) for each in stored)
