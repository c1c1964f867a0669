"""Lists the changes that led up to a folder's state at one event.

A read through the ledger hashes each event again, which costs many times more than skimming its
file. So blame skims for the few events that matter, and reads only those through the ledger.
"""

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from korg.history.project.projects import Project
from korg.history.read.states import last_snapshot, snapshot_of
from korg.ledger.blobs import MissingBlob
from korg.ledger.canonical import Json
from korg.ledger.events import REWIND, Event
from korg.ledger.index import Progress
from korg.ledger.ledger import Ledger
from korg.ledger.reading import read_lines
from korg.workspace.objects.store import Tree
from korg.workspace.trees.diff import changes
from korg.workspace.trees.snapshot import Snapshot


class Body(msgspec.Struct, gc=False):
    event_type: str
    # As stored: a list, or the reference to a blob that holds one.
    changes: Any = None
    after: msgspec.Raw = msgspec.Raw()
    target_seq_id: Any = None


class _Metadata(msgspec.Struct):
    branch_id: str


class Outline(msgspec.Struct):
    seq_id: int
    event: Body
    metadata: _Metadata


_decode = msgspec.json.Decoder(Outline).decode


def outlines(ledger: Ledger, branch: str) -> list[Outline]:
    """The events that hold a snapshot of `branch` and list their changes, oldest first."""
    return _skim(ledger.path, ledger.progress())[branch]


@lru_cache(maxsize=4)
def _skim(path: Path, checked: Progress) -> dict[str, list[Outline]]:
    """Reads only as far as the chain was checked."""
    found = defaultdict(list)
    with path.open("rb") as file:
        for _, line in read_lines(file, checked.end):
            if b'"changes"' in line:
                outline = _decode(line.removeprefix(BOM_UTF8))
                if outline.event.after and outline.event.changes is not None:
                    found[outline.metadata.branch_id].append(outline)
    return found


@dataclass(frozen=True)
class FolderAt:
    """A branch just after `seq`."""

    project: Project
    branch: str
    seq: int

    @classmethod
    def after(cls, project: Project, event: Event) -> "FolderAt":
        return cls(project, event.branch or project.ledger.id, event.seq)

    @classmethod
    def before(cls, project: Project, event: Event) -> "FolderAt":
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
            trees = FolderAt.before(self.project, event).snapshot().tree, snapshot_of(event).tree
            return [vars(change) for change in changes(self.project.store, *trees)]


def blob_in(project: Project, tree: str, path: str) -> str | None:
    entry = Tree(project.store, tree).file(path)
    return entry.oid if entry else None


def _is_plain(stored: object) -> bool:
    """Whether a list of changes needs no unpacking."""
    return isinstance(stored, list) and all(isinstance(each.get("path"), str) for each in stored)
