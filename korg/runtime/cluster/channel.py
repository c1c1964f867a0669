"""Bytes in both directions between a leader and one task, over Dask's queues."""

import queue
import threading
from contextlib import suppress
from typing import Literal

from distributed import Client, Queue

Side = Literal["leader", "task"]
_CLOSE_SECONDS = 2


class Closed(Exception):
    """The other side has left, or the scheduler is out of reach."""


class Channel:
    """None in a queue ends it."""

    def __init__(self, client: Client, name: str, side: Side) -> None:
        other = "task" if side == "leader" else "leader"
        self._tickets, self._inbox, self._outbox = (
            Queue(f"{name}-{part}", client) for part in ("ticket", side, other)
        )
        self._received: queue.SimpleQueue[bytes | Closed] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)

    def offer(self, ticket: bytes) -> None:
        self._put(self._tickets, ticket)

    def claim(self) -> bytes | None:
        """The ticket, for the first who asks."""
        return next(iter(self._tickets.get(batch=True)), None)

    def listen(self) -> None:
        self._reader.start()

    def send(self, data: bytes | None) -> None:
        self._put(self._outbox, data)

    def receive(self, seconds: float) -> bytes | None:
        """None if nothing came in that time."""
        try:
            data = self._received.get(timeout=seconds)
        except queue.Empty:
            return None
        if isinstance(data, Closed):
            raise data
        return data

    def await_end(self, seconds: float) -> None:
        self._reader.join(seconds)

    def close(self) -> None:
        with suppress(Closed):
            if self._reader.is_alive():
                self._put(self._inbox, None)
                self._reader.join(_CLOSE_SECONDS)
        for each in (self._tickets, self._inbox, self._outbox):
            each.close()

    def _read(self) -> None:
        """A thread waits, as the scheduler logs each `get` that times out as an error."""
        try:
            while isinstance(data := self._inbox.get(), bytes | bytearray | memoryview):
                self._received.put(bytes(data))
            self._received.put(Closed("ended before its work did"))
        except BaseException:  # Dask cancels the call when its client closes.
            self._received.put(Closed("cannot be reached through the scheduler"))

    @staticmethod
    def _put(into: Queue, data: bytes | None) -> None:
        try:
            into.put(data)
        except Exception as error:  # A client that has lost its scheduler fails in many ways.
            raise Closed("cannot be reached through the scheduler") from error
