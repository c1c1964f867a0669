"""Lists the changes that led up to a folder's state at one event.

A read through the ledger hashes each event again, which costs many times more than skimming its
file. So blame skims for the few events that matter, and reads only those through the ledger.
"""

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from korg.history.events import LedgerRewind
from korg.history.project import Project
from korg.history.read import changes_of, last_snapshot, snapshot_of
from korg.ledger.blobs import MissingBlob
from korg.ledger.events import Event
from korg.ledger.index import Progress
from korg.ledger.reading import read_lines
from korg.workspace.objects import BadObject, Tree
from korg.workspace.trees import Change, Snapshot, changes


class _SkimmedBody(msgspec.Struct, gc=False):
    event_type: str
    changes: msgspec.Raw = msgspec.Raw()
    after: msgspec.Raw = msgspec.Raw()
    target_seq_id: Any = None
    keeps_after: Any = None
    index_written: Any = None


class _SkimmedMetadata(msgspec.Struct):
    branch_id: str


class _SkimmedEvent(msgspec.Struct):
    seq_id: int
    event: _SkimmedBody
    metadata: _SkimmedMetadata


_decode_event = msgspec.json.Decoder(_SkimmedEvent).decode
_decode_snapshot = msgspec.json.Decoder(Snapshot).decode
_decode_changes = msgspec.json.Decoder(list[Change]).decode


@lru_cache(maxsize=4)
def _skim(path: Path, checked: Progress) -> dict[str, list[_SkimmedEvent]]:
    """Each folder's events with a snapshot and changes, as far as the chain was checked."""
    found = defaultdict(list)
    with path.open("rb") as file:
        for _, line in read_lines(file, checked.end):
            if b'"changes"' in line:
                skimmed = _decode_event(line.removeprefix(BOM_UTF8))
                if skimmed.event.after and skimmed.event.changes:
                    found[skimmed.metadata.branch_id].append(skimmed)
    return found


@dataclass(frozen=True)
class FolderAt:
    """The project's folder, or a worktree, as it was just after the event `seq`."""

    project: Project
    folder_id: str
    seq: int

    @classmethod
    def after(cls, project: Project, event: Event) -> "FolderAt":
        return cls(project, event.branch or project.ledger.id, event.seq)

    @classmethod
    def before(cls, project: Project, event: Event) -> "FolderAt":
        """The folder as it was when the step that `event` closes began."""
        return replace(cls.after(project, event), seq=event.started or event.seq - 1)

    def snapshot(self) -> Snapshot:
        return last_snapshot(self.project.ledger, self.folder_id, self.seq)

    def blob(self, path: str) -> str | None:
        return blob_in(self.project, self.snapshot().tree, path)

    def history(self) -> Iterator[tuple[int, list[Change]]]:
        """Each seq with its changes, newest first.

        A rewind leads straight to its target, unless it kept later work and so is a merge.
        """
        ledger, through = self.project.ledger, self.seq
        for skimmed in reversed(_skim(ledger.path, ledger.progress())[self.folder_id]):
            seq, body = skimmed.seq_id, skimmed.event
            if seq > through:
                continue
            if body.event_type == LedgerRewind.TYPE and not body.keeps_after:
                through = body.target_seq_id
                continue
            yield seq, self._changes_in(skimmed)

    def _changes_in(self, skimmed: _SkimmedEvent) -> list[Change]:
        try:
            return _decode_changes(skimmed.event.changes)
        except msgspec.ValidationError:
            # The list is in a blob, or a path is not UTF-8.
            return self.changes_of(self.project.ledger.event(skimmed.seq_id))

    def changes_of(self, event: Event) -> list[Change]:
        try:
            return changes_of(self.project.ledger, event)
        except MissingBlob:
            trees = FolderAt.before(self.project, event).snapshot().tree, snapshot_of(event).tree
            return changes(self.project.store, *trees)


@dataclass(frozen=True)
class Recorded:
    """An event that says what changed in a folder."""

    seq: int
    folder_id: str
    after: Snapshot
    changes: list[Change]
    index_written: bool


def recorded_steps(project: Project) -> list[Recorded]:
    """Those of all the user's folders, oldest first. Abandoned ones count, as git outlives them."""
    ledger, found = project.ledger, []
    for folder_id, events in _skim(ledger.path, ledger.progress()).items():
        if not events or ledger.event(events[0].seq_id).speculative:
            continue
        folder = FolderAt(project, folder_id, events[-1].seq_id)
        for each in events:
            with suppress(BadObject, msgspec.ValidationError):
                after, made = _decode_snapshot(each.event.after), folder._changes_in(each)
                written = bool(each.event.index_written)
                found.append(Recorded(each.seq_id, folder_id, after, made, written))
    return sorted(found, key=lambda step: step.seq)


def blob_in(project: Project, tree: str, path: str) -> str | None:
    entry = Tree(project.store, tree).file(path)
    return entry.oid if entry else None
