"""A pause is a time without snapshots. A `Gap` begins it, and the next snapshot ends it."""

from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import GAP, Event
from korg.ledger.ledger import Ledger

# On the `Gap`: what would end the pause.
PAUSED = "paused_until"
# On an event in place of its snapshot or its changes: why it has none.
NO_SNAPSHOT = "no_snapshot"


def pause_between(
    ledger: Ledger, after: int, through: int = MAX_SAFE_INTEGER, session: str | None = None
) -> Event | None:
    """The latest `Gap` in that span which says that snapshots had stopped."""
    for gap in ledger.find(type=GAP, after=after, through=through, newest_first=True):
        if PAUSED in gap.body and session in (None, gap.session):
            return gap
    return None


def pause_at(
    ledger: Ledger, seq: int = MAX_SAFE_INTEGER, session: str | None = None
) -> Event | None:
    """The `Gap` of the pause in which `seq` lies."""
    holder = ledger.last(snapshot_of=ledger.id, through=seq)
    return pause_between(ledger, holder.seq if holder else 0, seq, session)
