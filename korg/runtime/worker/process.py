"""Starts a worker subprocess for the leader, exchanges messages with it, and ends it.

A run starts many workers, and importing korg takes longer than most of their jobs. So one process
imports it, and each worker is a fork of that. The leader has threads, and so cannot fork itself.
"""

import gc
import importlib
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait
from typing import IO, NoReturn, Self

from korg.errors import KorgError
from korg.runtime.protocol import Assignment, Broken, Heartbeat, Stop, WorkerMessage

FOR_MODELS = (
    "korg.runtime.personas.advice",
    "korg.runtime.loop.builder",
    *(f"korg.runtime.providers.{name}" for name in ("registry", "anthropic", "ollama", "openai")),
    # httpx imports these at its first request.
    *("httpcore", "anyio._backends._asyncio", "encodings.idna"),
)
_EXIT_SECONDS = 5
_POLL_SECONDS = 0.1


class WorkerLost(KorgError):
    """The worker died or fell silent."""


def ending(code: int, errors: IO[bytes]) -> str:
    """How a process ended, with the last line that it wrote."""
    errors.seek(0)
    last_words = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
    return f"{how}{last_words and ': '}{last_words}"


class Launcher:
    """Owns the process that forks workers, and replaces it if it is lost. It is thread-safe."""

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


class WorkerProcess:
    """One worker. `watch` is called whenever the leader waits, and may raise to end the wait.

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

    def serve(self, assignment: Assignment, answer: Callable[[WorkerMessage], object]) -> Stop:
        """Give the worker its assignment, and answer its reports until it is done."""
        self._send(assignment)
        while True:
            match self._receive():
                case Stop() as stop:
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

    def _receive(self) -> WorkerMessage | Stop | Broken | Heartbeat:
        # Counted in polls, so that a laptop's sleep is not taken for the worker's silence.
        for _ in range(math.ceil(self._silence_seconds / _POLL_SECONDS)):
            self._watch()
            if self._connection.poll(_POLL_SECONDS):
                break
        else:
            self._kill()
            raise WorkerLost(f"The worker was silent for {self._silence_seconds:g} s.")
        try:
            message: WorkerMessage | Stop | Broken | Heartbeat = self._connection.recv()
        except (EOFError, OSError):
            raise self._died() from None
        return message

    def _died(self) -> WorkerLost:
        code = self._end()
        return WorkerLost(f"The worker {'died' if code is None else ending(code, self._errors)}.")


START, REAP = b"start", b"reap "
MESSAGE_BYTES = 64


def fork_workers(work: Callable[[int], None], preload: Sequence[str]) -> None:
    """Call `work` with a connection in each fork. `preload` loads while the first one is busy."""
    control = socket.socket(fileno=0)
    # httpx does without its own command line, which is half of its import.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    with suppress(ConnectionError):
        while (message := socket.recv_fds(control, MESSAGE_BYTES, 3))[0]:
            request, descriptors = message[:2]
            if request == START:
                # A worker's garbage collector would copy every page that it inherits.
                gc.freeze()
                pid = os.fork() or _become_worker(work, *descriptors)
                for descriptor in descriptors:
                    os.close(descriptor)
                control.sendall(b"%d\n" % pid)
            else:
                control.sendall(_reap(int(request.removeprefix(REAP))))
            for module in preload:
                with suppress(ImportError):  # A library may have renamed a module of its own.
                    importlib.import_module(module)


def _reap(pid: int) -> bytes:
    try:
        return b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:
        return b"\n"


def _become_worker(work: Callable[[int], None], *descriptors: int) -> NoReturn:
    try:
        connection, lifeline, errors = descriptors
        os.setsid()
        for standard, descriptor in enumerate((lifeline, errors, errors)):
            os.dup2(descriptor, standard)
        os.close(lifeline)
        os.close(errors)
        work(connection)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)
