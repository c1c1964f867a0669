"""Calling the board. Its calls block, so each runs in a thread while the screen stays live."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from textual.app import App

from korg.errors import KorgError
from korg.text import printable

EXPECTED = (KorgError, OSError)


def explain(error: Exception) -> str:
    if isinstance(error, KorgError):
        return printable("\n".join(filter(None, (error.message, error.hint))))
    return printable(str(error))


def report(app: App[Any], error: Exception) -> None:
    app.notify(explain(error), severity="error", timeout=10, markup=False)


class Refresher:
    """Runs `refresh` when asked, never twice at once. Requests in between become one."""

    def __init__(self, refresh: Callable[[], Awaitable[None]], pause: float) -> None:
        self._refresh, self._pause = refresh, pause
        self._wanted = asyncio.Event()

    def request(self) -> None:
        self._wanted.set()

    async def serve(self, on_error: Callable[[Exception], None]) -> None:
        while await self._wanted.wait():
            self._wanted.clear()
            began = monotonic()
            try:
                await self._refresh()
            except EXPECTED as error:
                on_error(error)
            # A busy writer must not take the whole processor, least of all from the run.
            await asyncio.sleep(self._pause - (monotonic() - began))
