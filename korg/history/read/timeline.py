"""Tells which events are on the live timeline, which means that no rewind has abandoned them."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile

from korg.history.events import LedgerRewind
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger

# The first and last seq of a stretch of live events.
_Span = tuple[int, int]


class Timeline:
    """Tells which events are live. Walking back from the end, each rewind leads to its target.

    A redo is a rewind to the moment before the one that it takes back, so the same walk makes the
    abandoned steps live again. Where a rewind keeps later work, the walk passes that work first.
    """

    def __init__(self, ledger: Ledger, through: int = MAX_SAFE_INTEGER) -> None:
        """With `through`, it is the timeline as it stood at that seq."""
        self._ledger = ledger
        self._walk = _live_spans(ledger, through)
        # Newest first, as far back as was needed.
        self._spans = [next(self._walk)]

    def is_live(self, seq: int) -> bool:
        while seq < self._spans[-1][0] and self._walk_back():
            pass
        at = bisect_left(self._spans, -seq, key=lambda span: -span[0])
        return at < len(self._spans) and seq <= self._spans[at][1]

    def find(
        self,
        *,
        after: int = 0,
        through: int = MAX_SAFE_INTEGER,
        newest_first: bool = False,
        **where: str | int,
    ) -> Iterator[Event]:
        """Like the ledger's `find`, without the abandoned events."""
        spans = takewhile(lambda span: span[1] > after, self._newest_spans())
        for first, last in spans if newest_first else reversed(list(spans)):
            yield from self._ledger.find(
                after=max(after, first - 1),
                through=min(through, last),
                newest_first=newest_first,
                **where,
            )

    def _newest_spans(self) -> Iterator[_Span]:
        at = 0
        while at < len(self._spans) or self._walk_back():
            yield self._spans[at]
            at += 1

    def _walk_back(self) -> bool:
        """False once the first event is reached."""
        if span := next(self._walk, None):
            self._spans.append(span)
        return span is not None


def _live_spans(ledger: Ledger, through: int) -> Iterator[_Span]:
    """Newest first."""
    # Each stretch still to walk, as the seq before it and its last one.
    pending = [(0, through)]
    while pending:
        after, last = pending.pop()
        if rewind := LedgerRewind.last(ledger, after=after, through=last):
            before = rewind.event.seq - 1
            yield before + 1, last
            pending.append((after, min(rewind.target_seq_id, before)))
            if rewind.keeps_after:
                pending.append((max(after, rewind.keeps_after), before))
        elif after < last:
            yield after + 1, last
