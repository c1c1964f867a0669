"""Which snapshots are old enough to drop, and which of those must stay."""

import time
from dataclasses import dataclass

from korg.history.project.presence import is_running, step_is_running
from korg.history.project.projects import Project
from korg.history.read.dropped import as_ranges, dropped_seqs, dropped_through
from korg.history.read.interrupted import interrupted_restore
from korg.history.travel import CHECKPOINT_CREATED, CHECKPOINT_DELETED, FORK_CREATED, FORKED
from korg.ledger.canonical import Json
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger


@dataclass(frozen=True)
class Drop:
    """Events that are to keep no object in the store any more."""

    older_than: float
    by: str
    # The last event that is old enough, and the folder as it was then, which later events share.
    through: int
    kept: Json | None
    seqs: frozenset[int]
    # The snapshot of each of those that holds one.
    held: dict[int, tuple[str, ...]]

    @property
    def snapshots(self) -> int:
        kept = {_ids(self.kept)} if self.kept else set()
        return len({ids for seq, ids in self.held.items() if seq in self.seqs} - kept)

    def fields(self) -> Json:
        return {
            "events": as_ranges(self.seqs),
            "through_seq_id": self.through,
            "kept": self.kept,
            "snapshots": self.snapshots,
            "older_than_secs": round(self.older_than),
            "by": self.by,
        }


def plan_drop(project: Project, older_than: float, by: str) -> Drop | None:
    """None if no snapshot is that many seconds old and free to go."""
    ledger, cutoff = project.ledger, (time.time() - older_than) * 1000
    through, held = 0, {}
    for event in ledger.find():
        if event.metadata["emitted_at"]["physical"] >= cutoff:
            break
        through = event.seq
        if snapshot := event.snapshot or event.body.get("pins") or event.body.get("kept"):
            held[through] = _ids(snapshot)
    if not held:
        return None
    seqs = set(range(1, through + 1)) - dropped_seqs(ledger) - in_use(project, through)
    last = ledger.last(snapshot_of=ledger.id, through=through)
    # A drop that reached further has kept a later state, and this one may be gone.
    kept = last.snapshot if last and through >= dropped_through(ledger) else None
    drop = Drop(older_than, by, through, kept, frozenset(seqs), held)
    return drop if drop.snapshots else None


def in_use(project: Project, after: int) -> set[int]:
    """The events that keep their objects at any age, and the starts of steps closed `after`."""
    ledger = project.ledger
    # Open steps first: one that closes meanwhile is then found by its end.
    starts = ledger.open_steps()
    seqs = {start.seq for start in starts}
    seqs |= {event.started for event in ledger.find(after=after) if event.started}
    sessions = {start.session for start in starts if step_is_running(project, start)}
    sessions |= {session for session in ledger.sessions("") if is_running(project, session)}
    seqs |= {event.seq for session in sessions for event in ledger.find(session=session)}
    seqs |= {event.seq for kind in (FORKED, FORK_CREATED) for event in ledger.find(type=kind)}
    if intent := interrupted_restore(project):
        seqs |= {event.seq for event in ledger.find(after=intent.seq - 1)}
    return seqs | {event.seq for event in _checkpoints(ledger)}


def _checkpoints(ledger: Ledger) -> list[Event]:
    deleted = {str(event.body["name"]): event.seq for event in ledger.find(type=CHECKPOINT_DELETED)}
    created = ledger.find(type=CHECKPOINT_CREATED)
    return [event for event in created if deleted.get(str(event.body["name"]), 0) < event.seq]


def _ids(snapshot: Json) -> tuple[str, ...]:
    return tuple(sorted(snapshot.values()))
