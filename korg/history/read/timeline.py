"""Tells which events are on the live timeline, which means that no rewind has abandoned them."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

from korg.history.events import FilesChanged, Gap, LedgerRewind
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger

# The first and last seq of a stretch of live events.
_Span = tuple[int, int]


class Timeline:
    """Tells which events are live. A rewind abandons only events of its own folder."""

    def __init__(self, ledger: Ledger, through: int = MAX_SAFE_INTEGER) -> None:
        """With `through`, it is the timeline as it stood at that seq."""
        self._ledger, self._through = ledger, through
        rewound = ledger.branches_of_type(LedgerRewind.TYPE)
        self._folders = {each: _FolderTimeline(ledger, each, through) for each in rewound}

    def is_live(self, seq: int) -> bool:
        if seq > self._through:
            return False
        if all(each.is_live(seq) for each in self._folders.values()):
            return True
        return not self._only and self._holds(self._ledger.event(seq))

    def find(
        self,
        *,
        after: int = 0,
        through: int = MAX_SAFE_INTEGER,
        newest_first: bool = False,
        **where: str | int,
    ) -> Iterator[Event]:
        """Like the ledger's `find`, without the abandoned events."""
        through = min(through, self._through)
        own = self._folders.get(str(where.get("branch") or where.get("snapshot_of"))) or self._only
        spans = own.spans(after) if own else iter([(0, through)])
        for first, last in spans if newest_first else reversed(list(spans)):
            found = self._ledger.find(
                after=max(after, first - 1),
                through=min(through, last),
                newest_first=newest_first,
                **where,
            )
            yield from found if own or not self._folders else filter(self._holds, found)

    @cached_property
    def _only(self) -> "_FolderTimeline | None":
        """The timeline of a history with one folder, whose abandoned events need not be read."""
        if len(self._folders) != 1:
            return None
        # A folder's first snapshot is one of these, or else the reason why it has none.
        begun = map(self._ledger.branches_of_type, (FilesChanged.TYPE, Gap.TYPE))
        folders = {self._ledger.id, self._ledger.folder_id}.union(self._folders, *begun)
        return self._folders[self._ledger.id] if len(folders) == 1 else None

    def _holds(self, event: Event) -> bool:
        left_by = [name for name, each in self._folders.items() if not each.is_live(event.seq)]
        return not left_by or self._ledger.folder_of(event) not in left_by


class _FolderTimeline:
    """One folder's live stretches. Walking back from the end, each rewind leads to its target.

    A redo is a rewind to the moment before the one that it takes back, so the same walk makes the
    abandoned steps live again. Where a rewind keeps later work, the walk passes that work first.
    """

    def __init__(self, ledger: Ledger, folder_id: str, through: int) -> None:
        self._walk = _live_spans(ledger, folder_id, through)
        # Newest first, as far back as was needed.
        self._spans = [next(self._walk)]

    def is_live(self, seq: int) -> bool:
        while seq < self._spans[-1][0] and self._walk_back():
            pass
        at = bisect_left(self._spans, -seq, key=lambda span: -span[0])
        return at < len(self._spans) and seq <= self._spans[at][1]

    def spans(self, after: int) -> Iterator[_Span]:
        """Those that end after the seq `after`, newest first."""
        return takewhile(lambda span: span[1] > after, self._newest_spans())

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


def _live_spans(ledger: Ledger, folder_id: str, through: int) -> Iterator[_Span]:
    """Newest first."""
    # Each stretch still to walk, as the seq before it and its last one.
    pending = [(0, through)]
    while pending:
        after, last = pending.pop()
        if rewind := LedgerRewind.last(ledger, branch=folder_id, after=after, through=last):
            before = rewind.event.seq - 1
            yield before + 1, last
            pending.append((after, min(rewind.target_seq_id, before)))
            if rewind.keeps_after:
                pending.append((max(after, rewind.keeps_after), before))
        elif after < last:
            yield after + 1, last
