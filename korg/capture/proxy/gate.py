"""Streaming a reply so that the client never has a complete call before its snapshot is taken."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import httpx

from korg.capture.proxy.exchange import Exchange

# How long a complete call waits for the end of its reply, so that the reply can be its cause.
HOLD_SECONDS = 1.0


class Gate:
    def __init__(self, exchange: Exchange, pass_on: Callable[[bytes], Awaitable[None]]) -> None:
        self._exchange = exchange
        self._pass_on = pass_on
        self._held: list[bytes] = []
        self._held_until = 0.0

    async def relay(self, chunks: AsyncIterator[bytes]) -> None:
        try:
            while (chunk := await self._next(chunks)) is not None:
                self._exchange.feed(chunk)
                if not self._held:
                    self._held_until = time.monotonic() + HOLD_SECONDS
                self._held.append(chunk)
                if not self._exchange.has_unstarted_calls:
                    await self._release()
        except httpx.TransportError:
            self._exchange.end("The upstream broke off.")
            await self._release()
            raise
        self._exchange.end()
        await self._release()

    async def _next(self, chunks: AsyncIterator[bytes]) -> bytes | None:
        if not self._held:
            return await anext(chunks, None)
        # A task, because a timeout that cancelled the read would close the connection.
        reading = asyncio.ensure_future(anext(chunks, None))
        try:
            left = self._held_until - time.monotonic()
            if left <= 0 or not (await asyncio.wait([reading], timeout=left))[0]:
                self._exchange.start_calls()
                await self._release()
            return await reading
        finally:
            reading.cancel()

    async def _release(self) -> None:
        await self._exchange.written()
        held, self._held = self._held, []
        for chunk in held:
            await self._pass_on(chunk)
