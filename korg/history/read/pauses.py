"""Finds pauses: times without snapshots. A `Gap` begins one, and the next snapshot ends it."""

from korg.history.events import Gap
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.ledger import Ledger

# TEMPORARY: use `Gap.paused_until` and `no_snapshot`.
PAUSED = "paused_until"
# On an event in place of its snapshot or its changes: why it has none.
NO_SNAPSHOT = "no_snapshot"


def pause_between(
    ledger: Ledger, after: int, through: int = MAX_SAFE_INTEGER, session: str | None = None
) -> Gap | None:
    """The latest `Gap` in that span which says that snapshots had stopped."""
    for gap in Gap.find(ledger, after=after, through=through, newest_first=True):
        if gap.paused_until is not None and session in (None, gap.event.session):
            return gap
    return None


def pause_at(ledger: Ledger, seq: int = MAX_SAFE_INTEGER, session: str | None = None) -> Gap | None:
    """The `Gap` of the pause in which `seq` lies."""
    holder = ledger.last(snapshot_of=ledger.id, through=seq)
    return pause_between(ledger, holder.seq if holder else 0, seq, session)
