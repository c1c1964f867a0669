"""A second Python process that takes work over a connection, so that it runs on another core.

It is started afresh, as a fork would share the ledger's lock and index.
"""

import gc
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any


class Child:
    """Runs `module`. It starts with the first message, and ends at `close` or with this process."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._running: tuple[Connection, subprocess.Popen[bytes]] | None = None

    def close(self) -> None:
        """Returns once the process has ended. Answers that were not received are dropped."""
        if self._running:
            (connection, process), self._running = self._running, None
            connection.close()
            process.wait()

    def _send(self, message: object) -> None:
        self._use(lambda connection: connection.send(message))

    def _receive(self) -> Any:
        """The next answer. One that is an exception is raised."""
        answer = self._use(Connection.recv)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _use(self, action: Callable[[Connection], Any]) -> Any:
        if not self._running:
            ours, theirs = Pipe()
            with theirs:
                # -P keeps the project's own modules out. In its own group it gets no Ctrl-C.
                command = [sys.executable, "-P", "-m", self._module]
                process = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
            self._running = ours, process
        try:
            return action(self._running[0])
        except (EOFError, OSError):
            raise ChildProcessError(
                "A second process of korg ended early; run this again"
            ) from None


def serve(work: Callable[[Connection], None]) -> None:
    """In the child: calls `work` again and again, until the parent has gone."""
    gc.freeze()
    gc.set_threshold(100_000)
    with suppress(EOFError, OSError):
        parent = Connection(sys.stdin.fileno())
        while True:
            work(parent)
