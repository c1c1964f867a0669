"""The leader's hold on one worker subprocess."""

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


class WorkerLost(KorgError):
    """The worker died or fell silent."""


class WorkerProcess:
    def __init__(self, silence_seconds: float) -> None:
        self._silence_seconds = silence_seconds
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

    def dismiss(self) -> None:
        """Tell the worker to stop, from any thread."""
        assert self._process.stdin
        self._process.stdin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Afterwards the worker is gone, and its folder is at rest."""
        self.dismiss()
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
        if not self._connection.poll(self._silence_seconds):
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
