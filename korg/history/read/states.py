"""Finds the snapshot of a folder at any event, and the changes credited to an event.

In a pause, a time without snapshots, there is none. A `Gap` begins it, and the next snapshot
ends it.
"""

from contextlib import suppress

from korg.errors import KorgError, Refusal
from korg.history.events import AnyEvent, FilesChanged, Gap, LedgerCreated, body_of
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import PROMPT, Event
from korg.ledger.ledger import Ledger
from korg.workspace.trees import Change, Snapshot


def snapshot_of(event: Event) -> Snapshot:
    """The folder as the event leaves it. Refuses if korg was taking no snapshots then."""
    body = AnyEvent.of(event, None)
    if snapshot := body.after or body.before:
        return snapshot
    if body.no_snapshot is None:
        raise KorgError(f"The snapshot of event {event.seq} cannot be read.", "Run `korg verify`.")
    raise Refusal(
        f"Event {event.seq} has no snapshot. {body.no_snapshot}",
        "`korg status` shows whether korg takes snapshots again.",
    )


def why_no_snapshot(event: Event) -> str | None:
    """Why the event lacks the snapshot that it should have, if it does."""
    return AnyEvent.of(event, None).no_snapshot


def changes_of(ledger: Ledger, event: Event) -> list[Change]:
    """The changes credited to the event. One without a snapshot has none, whatever it did."""
    return AnyEvent.of(event, ledger).changes or []


def state_at(ledger: Ledger, branch: str, seq: int | None = None) -> Snapshot:
    """The branch as it was at `seq`, or its latest snapshot. In a pause the former is unknown."""
    if seq is None:
        return last_snapshot(ledger, branch)
    holder = ledger.last(snapshot_of=branch, through=seq)
    if pause := pause_between(ledger, holder.seq if holder else 0, seq, branch=branch):
        raise Refusal(
            f"korg was taking no snapshots at event {seq}. {pause.reason}",
            f"The last one before that is at event {holder.seq}." if holder else pause.paused_until,
        )
    return _found_late(ledger, branch, seq) or last_snapshot(ledger, branch, seq)


def _found_late(ledger: Ledger, branch: str, seq: int) -> Snapshot | None:
    """The folder at `seq`, if it had changes then that were recorded only just afterwards."""
    later = ledger.find(snapshot_of=branch, after=seq)
    event = next((each for each in later if each.tool != PROMPT), None)
    if event and event.type == FilesChanged.TYPE:
        found = FilesChanged.of(event, None)
        if found.as_of and found.as_of <= seq:
            return found.after
    return None


def recorded_snapshot(ledger: Ledger) -> Snapshot | None:
    """The latest snapshot of the project's own folder that can be read, if there is one."""
    holders = ledger.find(snapshot_of=ledger.folder_id, newest_first=True) if ledger.last() else ()
    for holder in holders:
        with suppress(KorgError):
            return snapshot_of(holder)
    return None


def last_snapshot(ledger: Ledger, branch: str, seq: int = MAX_SAFE_INTEGER) -> Snapshot:
    """The branch's latest snapshot at or before `seq`, whatever has happened since."""
    holder = ledger.last(snapshot_of=branch, through=seq)
    if holder:
        return snapshot_of(holder)
    first = next(ledger.find(snapshot_of=branch), None)
    # The ledger's own first event stands for the folder as korg first saw it.
    if first and first.seq == 2 and ledger.event(seq).type == LedgerCreated.TYPE:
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
    if start.type == LedgerCreated.TYPE:
        raise KorgError(
            f"Nothing was recorded before event {start.seq}.",
            f"`korg rewind --seq {start.seq}` gives the folder as korg first saw it.",
        )
    body = AnyEvent.of(start, ledger)
    if start.branch == branch and (body.before or body.no_snapshot is not None):
        return start.seq - 1, snapshot_of(start)
    late = _found_late(ledger, branch, start.seq) if start.tool == PROMPT else None
    return start.seq - 1, late or state_at(ledger, branch, start.seq - 1)


def pause_between(
    ledger: Ledger,
    after: int,
    through: int = MAX_SAFE_INTEGER,
    session: str | None = None,
    branch: str | None = None,
) -> Gap | None:
    """The latest `Gap` in that span which says that the folder's snapshots had stopped."""
    for event in ledger.find(type=Gap.TYPE, after=after, through=through, newest_first=True):
        if event.branch != (branch or ledger.folder_id):
            continue
        # Its reason may have been forgotten.
        gap = body_of(event, ledger)
        if (
            isinstance(gap, Gap)
            and gap.paused_until is not None
            and session in (None, event.session)
        ):
            return gap
    return None


def pause_at(ledger: Ledger, seq: int = MAX_SAFE_INTEGER, session: str | None = None) -> Gap | None:
    """The `Gap` of the pause in which `seq` lies."""
    holder = ledger.last(snapshot_of=ledger.folder_id, through=seq)
    return pause_between(ledger, holder.seq if holder else 0, seq, session)
