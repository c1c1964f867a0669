"""Snapshots and changes as events hold them, and the state of a branch at any seq."""

from dataclasses import asdict

from korg.errors import KorgError
from korg.ledger.canonical import MAX_SAFE_INTEGER, Json
from korg.ledger.events import LEDGER_CREATED, Event
from korg.ledger.ledger import Ledger
from korg.workspace.snapshot import Change, Snapshot


def snapshot_of(event: Event) -> Snapshot:
    assert event.snapshot, f"event {event.seq} holds no snapshot"
    return Snapshot(**event.snapshot)


def changes_of(ledger: Ledger, event: Event) -> list[Change]:
    return [Change(**change) for change in ledger.unpack(event.body.get("changes", []))]


def changes_field(changes: list[Change]) -> list[Json]:
    return [asdict(change) for change in changes]


def state_at(ledger: Ledger, branch: str, seq: int = MAX_SAFE_INTEGER) -> Snapshot:
    """The branch's latest snapshot at or before `seq`."""
    holder = ledger.last(snapshot_of=branch, through=seq)
    if holder:
        return snapshot_of(holder)
    first = next(ledger.find(snapshot_of=branch), None)
    # The ledger's own first event stands for the folder as korg first saw it.
    if first and first.seq == 2 and ledger.event(seq).type == LEDGER_CREATED:
        return snapshot_of(first)
    raise KorgError(
        f"There is no snapshot of this folder at or before event {seq}.",
        f"The first one is at event {first.seq}."
        if first
        else "Record one with `korg exec -- true`.",
    )


def state_before(ledger: Ledger, branch: str, event: Event) -> tuple[int, Snapshot]:
    """The last seq before the step that `event` belongs to, and the branch as the step found it."""
    start = ledger.event(event.started) if event.started else event
    if start.type == LEDGER_CREATED:
        raise KorgError(
            f"Nothing was recorded before event {start.seq}.",
            f"`korg rewind --seq {start.seq}` gives the folder as korg first saw it.",
        )
    if start.branch == branch and "before" in start.body:
        return start.seq - 1, snapshot_of(start)
    return start.seq - 1, state_at(ledger, branch, start.seq - 1)
