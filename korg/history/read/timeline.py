"""Tells which events are on the live timeline, which means that no rewind has abandoned them."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile

from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import REWIND, Event
from korg.ledger.ledger import Ledger

# Its first and last seq, and the target of the rewind that begins it, if one does.
_Span = tuple[int, int, int | None]


class Timeline:
    """Walking back from the end, each rewind leads straight to its target.

    A redo is a rewind to the moment before the one that it takes back, so the same walk brings the
    abandoned future to life again.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        # The live stretches, newest first, as far back as was needed.
        self._spans = [self._span_to(MAX_SAFE_INTEGER)]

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
        for first, last, _ in spans if newest_first else reversed(list(spans)):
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
        if (target := self._spans[-1][2]) is not None:
            self._spans.append(self._span_to(target))
        return target is not None

    def _span_to(self, last: int) -> _Span:
        rewind = self._ledger.last(type=REWIND, through=last)
        return (rewind.seq, last, rewind.body["target_seq_id"]) if rewind else (1, last, None)
