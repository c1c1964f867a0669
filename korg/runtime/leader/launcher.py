"""The leader's hold on the process that forks its workers.

A run starts many workers, and importing korg takes longer than most of their jobs. So one process
imports it, and each worker is a fork of that. The leader has threads, and so cannot fork itself.
"""

import socket
import subprocess
import sys
import tempfile
import threading
from typing import IO

from korg.errors import KorgError
from korg.runtime.worker.forking import MESSAGE_BYTES, REAP, START

FOR_MODELS = (
    *(f"korg.runtime.personas.{name}" for name in ("advice", "answers", "recovery")),
    "korg.runtime.loop.builder",
    *(f"korg.runtime.providers.{name}" for name in ("registry", "anthropic", "ollama", "openai")),
    # httpx imports these at its first request.
    *("httpcore", "anyio._backends._asyncio", "encodings.idna"),
)


class WorkerLost(KorgError):
    """The worker died or fell silent."""


def ending(code: int, errors: IO[bytes]) -> str:
    """How a process ended, with the last line that it wrote."""
    errors.seek(0)
    last_words = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
    return f"{how}{last_words and ': '}{last_words}"


class Launcher:
    """Safe from several threads. Its process is replaced if it dies or falls silent."""

    def __init__(self, silence_seconds: float, *, http: bool = False) -> None:
        """`http` says that workers will call a model."""
        self._silence_seconds = silence_seconds
        # On macOS these load system frameworks, after which a fork is not safe.
        self._preload = FOR_MODELS if http and sys.platform == "linux" else ()
        self._lock = threading.Lock()
        self._open()

    def start(self, connection: int, lifeline: int, errors: int) -> int:
        """Fork a worker that has these descriptors, and return its pid."""
        with self._lock:
            if self._process.poll() is not None:
                self.close()
                self._open()
            return int(self._ask(START, [connection, lifeline, errors]))

    def reap(self, pid: int) -> int | None:
        """The exit code of a worker that has ended, unless an earlier process started it."""
        with self._lock:
            answer = self._ask(b"%s%d" % (REAP, pid), [])
        return None if answer.isspace() else int(answer)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._control.close()
        self._errors.close()

    def _open(self) -> None:
        self._control, theirs = socket.socketpair()
        self._control.settimeout(self._silence_seconds)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                # -P: a project's own `json.py` or `korg/` must not shadow ours.
                [sys.executable, "-P", "-m", "korg.runtime.worker.worker", *self._preload],
                stdin=theirs.fileno(),
                stdout=self._errors,
                stderr=self._errors,
                # Ctrl-C reaches only the leader, which then stops its workers in order.
                start_new_session=True,
            )

    def _ask(self, request: bytes, descriptors: list[int]) -> bytes:
        try:
            socket.send_fds(self._control, [request], descriptors)
            if answer := self._control.recv(MESSAGE_BYTES):
                return answer
        except TimeoutError:
            self._process.kill()
            self._process.wait()
            silence = f"{self._silence_seconds:g} s"
            raise WorkerLost(f"The workers' parent process was silent for {silence}.") from None
        except ConnectionError:
            pass
        how = ending(self._process.wait(), self._errors)
        raise WorkerLost(f"The workers' parent process {how}.")
