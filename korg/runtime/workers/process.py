"""The leader's hold on one worker subprocess."""

import math
import subprocess
import sys
import tempfile
from collections.abc import Callable
from multiprocessing import Pipe
from typing import Self

from korg.errors import KorgError
from korg.runtime.agent.session import Stop
from korg.runtime.workers.protocol import Assignment, Broken, Done, Heartbeat, Report

_EXIT_SECONDS = 5
_POLL_SECONDS = 0.1


class WorkerLost(KorgError):
    """The worker died or fell silent."""


class WorkerProcess:
    """`watch` is called whenever the leader waits, and ends the wait by raising."""

    def __init__(self, silence_seconds: float, watch: Callable[[], None] = lambda: None) -> None:
        self._silence_seconds, self._watch = silence_seconds, watch
        self._connection, theirs = Pipe()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                # -P: a project's own `json.py` or `korg/` must not shadow ours.
                [sys.executable, "-P", "-m", "korg.runtime.workers.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=self._errors,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
                # Ctrl-C reaches only the leader, which then stops its workers in order.
                start_new_session=True,
            )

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
        assert self._process.stdin
        self._process.stdin.close()
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._connection.close()
        self._errors.close()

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
            self._process.kill()
            raise WorkerLost(f"The worker was silent for {self._silence_seconds:g} s.")
        try:
            message: Report | Done | Broken | Heartbeat = self._connection.recv()
        except (EOFError, OSError):
            raise self._died() from None
        return message

    def _died(self) -> WorkerLost:
        code = self._process.wait()
        self._errors.seek(0)
        last_words = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        return WorkerLost(f"The worker {how}{last_words and ': '}{last_words}.")
