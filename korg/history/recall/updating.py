"""Brings an index up to date, in batches that each survive an interruption."""

import time
from itertools import islice
from typing import TYPE_CHECKING

from korg.history.events import AgentToolCall
from korg.history.recall.documents import read_document
from korg.history.recall.index import EMPTY, Opener, RecallIndex
from korg.history.recall.query import Progress, RecallQuery
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger

if TYPE_CHECKING:
    from korg.similarity.embedding import Embedder

BATCH = 2000
_EMBEDDED_AT_ONCE = 16


def catch_up(opened: Opener, ledger: Ledger, deadline: float, progress: Progress) -> int:
    """Index new events, and return how many are left at the `deadline`."""
    goal = last.seq if (last := ledger.last()) else 0
    while True:
        with opened() as index:
            tip = index.tip()
        # One hash stands for the whole chain before it.
        held = ledger.last(through=tip[0])
        replaced = tip != ((held.seq, held.hash) if held else EMPTY)
        done = 0 if replaced else tip[0]
        events = list(islice(ledger.find(after=done, through=goal), BATCH))
        if not (events or replaced):
            return 0
        progress("Indexing", done, goal)
        with opened() as index:
            # Another process may have indexed these, or erased the index, meanwhile.
            if index.tip() != tip:
                continue
            if replaced:
                index.clear()
            _add(index, ledger, events)
            index.commit()
        if events and time.monotonic() > deadline:
            return goal - events[-1].seq


def _add(index: RecallIndex, ledger: Ledger, events: list[Event]) -> None:
    # A step's start stands for it only until its call is recorded.
    calls = (event for event in events if event.type == AgentToolCall.TYPE)
    closed = {call.started for call in calls if call.started}
    index.hide(closed)
    for event in events:
        if event.seq not in closed and (found := read_document(event, ledger.blobs)):
            index.add(event.seq, *found)
    if events:
        index.set_tip((events[-1].seq, events[-1].hash))


def embed(
    opened: Opener, embedder: "Embedder", query: RecallQuery, deadline: float, progress: Progress
) -> int:
    """Embed what `query` can find, newest first. Returns how many are left at the `deadline`."""
    with opened() as index:
        keys = index.unembedded(query)
    for done in range(0, len(keys), _EMBEDDED_AT_ONCE):
        if done and time.monotonic() > deadline:
            return len(keys) - done
        progress("Embedding", done, len(keys))
        # Read and written under one lock, so that no vector outlives an erased text.
        with opened() as index:
            gists = index.gists_of(keys[done : done + _EMBEDDED_AT_ONCE])
            index.add_vectors(zip(gists, embedder.embed(list(gists.values())), strict=True))
            index.commit()
    return 0
