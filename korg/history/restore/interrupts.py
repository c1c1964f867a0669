"""Delays Ctrl-C and SIGTERM while a restore records an event or rolls back."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupts:
    """Holds back the signals that Python handles, except in `allowed`, and delivers them later.

    Once a handler has raised, further signals wait, so a second Ctrl-C cannot stop a rollback.
    """

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._waiting: set[int] = set()
        self._allowed = False

    def __enter__(self) -> Self:
        # No other thread runs a handler.
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if callable(signal.getsignal(number)):
                    self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self._deliver()

    @contextmanager
    def allowed(self) -> Iterator[None]:
        try:
            self._deliver()
            yield
        finally:
            self._allowed = False

    def _receive(self, number: int, _: object) -> None:
        self._waiting.add(number)
        if self._allowed:
            self._deliver()

    def _deliver(self) -> None:
        self._allowed = False
        while self._waiting:
            number = self._waiting.pop()
            self._handlers[number](number, None)
        self._allowed = True
