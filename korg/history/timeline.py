"""The live timeline: the events that no rewind has abandoned."""

from bisect import bisect_left
from collections.abc import Iterator

from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import REWIND, Event
from korg.ledger.ledger import Ledger


class Timeline:
    """Walking back from the end, each rewind leads straight to its target.

    A redo is a rewind to the moment before the one that it takes back, so the same walk brings the
    abandoned future to life again.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        spans, last = [], MAX_SAFE_INTEGER
        while rewind := ledger.last(type=REWIND, through=last):
            spans.append((rewind.seq, last))
            last = rewind.body["target_seq_id"]
        self._spans = [(1, last), *reversed(spans)]

    def is_live(self, seq: int) -> bool:
        first, _ = self._spans[bisect_left(self._spans, seq, key=lambda span: span[1])]
        return seq >= first

    def find(
        self,
        *,
        after: int = 0,
        through: int = MAX_SAFE_INTEGER,
        newest_first: bool = False,
        **where: str | int,
    ) -> Iterator[Event]:
        """Like the ledger's `find`, without the abandoned events."""
        for first, last in reversed(self._spans) if newest_first else self._spans:
            yield from self._ledger.find(
                after=max(after, first - 1),
                through=min(through, last),
                newest_first=newest_first,
                **where,
            )
