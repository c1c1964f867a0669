"""The ledger as server-sent events.

A client has a cursor and no queue: the file is the queue. So it sees every writer, each event
once, and one that reads slowly holds no more than a page in memory.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from itertools import islice

from msgspec import Struct
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from korg.board.source import Source
from korg.history.record import Count
from korg.ledger.canonical import canonical
from korg.ledger.ledger import Ledger
from korg.serve.endpoints import HttpError, converted, parameters

KEEP_ALIVE_SECONDS = 10

_POLL_SECONDS = 0.025
_PAGE = 100


class Cursor(Struct):
    after: Count | None = None


async def stream_events(source: Source, request: Request) -> Response:
    after = parameters(request, Cursor).after
    # A browser that reconnects sends its first URL again, so the header wins.
    if last := request.headers.get("last-event-id"):
        after = converted({"after": last}, Cursor, strict=False).after
    tip = await run_in_threadpool(source.tip)
    if after is not None and after > tip:
        raise HttpError(
            400,
            f"There is no event {after}; the ledger ends at {tip}.",
            "The id is from another ledger. Start again with ?after=0.",
        )
    frames = _follow(source, tip if after is None else after)
    return EventSourceResponse(frames, ping=KEEP_ALIVE_SECONDS, sep="\n")


async def _follow(source: Source, after: int) -> AsyncIterator[bytes]:
    while (ledger := await run_in_threadpool(source.ledger)) is None:
        await asyncio.sleep(_POLL_SECONDS)
    while True:
        # Taken before the read, so that a line added during it is not waited for.
        seen = _mark(ledger)
        frames, after = await run_in_threadpool(_page, ledger, after)
        if frames:
            yield frames
        while not frames and _mark(ledger) == seen:
            await asyncio.sleep(_POLL_SECONDS)


def _page(ledger: Ledger, after: int) -> tuple[bytes, int]:
    """The next frames, and the last seq among them."""
    frames = []
    for event in islice(ledger.find(after=after), _PAGE):
        after, line = event.seq, canonical(event.shown).decode()
        frames.append(ServerSentEvent(line, id=str(after), sep="\n").encode())
    return b"".join(frames), after


def _mark(ledger: Ledger) -> tuple[int, int] | None:
    try:
        stat = os.stat(ledger.path)
    except FileNotFoundError:
        return None
    return stat.st_size, stat.st_ctime_ns
