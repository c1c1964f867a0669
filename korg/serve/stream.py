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
from korg.serve.inputs import converted, parameters
from korg.serve.replies import HttpError

KEEP_ALIVE_SECONDS = 10

_POLL_SECONDS = 0.025
_PAGE = 100


class Cursor(Struct):
    after: Count | None = None


class Stream:
    def __init__(self, source: Source) -> None:
        self._source = source

    async def events(self, request: Request) -> Response:
        after = parameters(request, Cursor).after
        # A browser that reconnects sends its first URL again, so the header wins.
        if last := request.headers.get("last-event-id"):
            after = converted({"after": last}, Cursor, strict=False).after
        tip = await run_in_threadpool(self._source.tip)
        if after is not None and after > tip:
            raise HttpError(
                400,
                f"There is no event {after}; the ledger ends at {tip}.",
                "The id is from another ledger. Start again with ?after=0.",
            )
        frames = self._follow(tip if after is None else after)
        return EventSourceResponse(frames, ping=KEEP_ALIVE_SECONDS, sep="\n")

    async def _follow(self, after: int) -> AsyncIterator[bytes]:
        while (project := await run_in_threadpool(self._source.find)) is None:
            await asyncio.sleep(_POLL_SECONDS)
        ledger = project.ledger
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
        after, line = event.seq, canonical(event.envelope).decode()
        frames.append(ServerSentEvent(line, id=str(after), sep="\n").encode())
    return b"".join(frames), after


def _mark(ledger: Ledger) -> tuple[int, int] | None:
    try:
        stat = os.stat(ledger.path)
    except FileNotFoundError:
        return None
    return stat.st_size, stat.st_ctime_ns
