"""The leader's hold on one worker subprocess."""

import math
import os
import signal
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait
from typing import Self

from korg.errors import KorgError
from korg.runtime.leader.launcher import Launcher, WorkerLost, ending
from korg.runtime.loop.session import Stop
from korg.runtime.protocol.messages import Assignment, Broken, Done, Heartbeat, Report

_EXIT_SECONDS = 5
_POLL_SECONDS = 0.1


class WorkerProcess:
    """`watch` is called whenever the leader waits, and ends the wait by raising.

    Workers that share a `launcher` start faster.
    """

    def __init__(
        self,
        silence_seconds: float,
        watch: Callable[[], None] = lambda: None,
        launcher: Launcher | None = None,
    ) -> None:
        self._silence_seconds, self._watch = silence_seconds, watch
        with ExitStack() as stack:
            self._launcher = launcher or stack.enter_context(closing(Launcher(silence_seconds)))
            self._connection, their_connection = Pipe()
            # The worker's standard input. Each side sees there when the other has gone.
            self._lifeline, their_lifeline = socket.socketpair()
            stack.enter_context(self._connection)
            stack.enter_context(self._lifeline)
            self._errors = stack.enter_context(tempfile.TemporaryFile())
            with their_connection, their_lifeline:
                theirs = their_connection.fileno(), their_lifeline.fileno(), self._errors.fileno()
                self._pid = self._launcher.start(*theirs)
            self._cleanup = stack.pop_all()

    def serve(self, assignment: Assignment, answer: Callable[[Report], object]) -> Stop:
        """Give the worker its assignment, and answer its reports until it is done."""
        self._send(assignment)
        while True:
            match self._receive():
                case Done(stop):
                    return stop
                case Broken(message, hint):
                    raise KorgError(message, hint)
                case Heartbeat():
                    pass
                case report:
                    self._send(answer(report))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Afterwards the worker is gone, and its folder is at rest."""
        with self._cleanup, suppress(WorkerLost):
            self._end()

    def _end(self) -> int | None:
        with suppress(OSError):  # On macOS, once the worker has gone.
            self._lifeline.shutdown(socket.SHUT_WR)
        if not wait([self._lifeline], _EXIT_SECONDS):
            self._kill()
        return self._launcher.reap(self._pid)

    def _kill(self) -> None:
        # While the lifeline is open, the pid is still the worker's.
        if not wait([self._lifeline], 0):
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            wait([self._lifeline], _EXIT_SECONDS)

    def _send(self, message: object) -> None:
        try:
            self._connection.send(message)
        except ConnectionError:
            raise self._died() from None

    def _receive(self) -> Report | Done | Broken | Heartbeat:
        # Counted in polls, so that a laptop's sleep is not taken for the worker's silence.
        for _ in range(math.ceil(self._silence_seconds / _POLL_SECONDS)):
            self._watch()
            if self._connection.poll(_POLL_SECONDS):
                break
        else:
            self._kill()
            raise WorkerLost(f"The worker was silent for {self._silence_seconds:g} s.")
        try:
            message: Report | Done | Broken | Heartbeat = self._connection.recv()
        except (EOFError, OSError):
            raise self._died() from None
        return message

    def _died(self) -> WorkerLost:
        code = self._end()
        return WorkerLost(f"The worker {'died' if code is None else ending(code, self._errors)}.")
