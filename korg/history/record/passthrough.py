"""Runs a user's command as their shell would: same terminal, input, environment and signals."""

import os
import select
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

KEPT_BYTES = 64 * 1024

# A terminal sends these to the command itself.
_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_POLL_SECONDS = 0.05
_PIPE_BYTES = 2**20


class Passthrough:
    """While it is open, signals go to the command and do not stop korg."""

    def __init__(self) -> None:
        # The end of what was written to streams that are not terminals; None if both are.
        self.output: bytes | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._early: int | None = None

    def __enter__(self) -> Self:
        self._handlers = {
            number: signal.signal(number, self._forward)
            for number in (*_KEYBOARD, signal.SIGTERM, signal.SIGHUP)
            # What the caller ignores, as nohup does, stays ignored for the command.
            if signal.getsignal(number) != signal.SIG_IGN
        }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def run(self, argv: Sequence[str]) -> int:
        """The exit code, or minus the fatal signal. Raises `OSError` if it cannot start."""
        if self._early:
            return -self._early
        piped = [fd for fd in (1, 2) if not os.isatty(fd)]
        # One pipe for both keeps their order.
        merged = len(piped) == 2 and os.path.sameopenfile(1, 2)
        process = self._process = subprocess.Popen(
            argv,
            stdout=subprocess.PIPE if 1 in piped else None,
            stderr=subprocess.STDOUT if merged else subprocess.PIPE if 2 in piped else None,
            close_fds=False,
        )
        if self._early:
            process.send_signal(self._early)
        if piped:
            self._relay(process)
        return process.wait()

    def _relay(self, process: subprocess.Popen[bytes]) -> None:
        pipes = {pipe: fd for pipe, fd in ((process.stdout, 1), (process.stderr, 2)) if pipe}
        self.output = b""

        def copy(timeout: float) -> None:
            for pipe in select.select(pipes, [], [], timeout)[0]:
                data = os.read(pipe.fileno(), _PIPE_BYTES)
                self.output = ((self.output or b"") + data)[-KEPT_BYTES:]
                # When our reader is gone, the command finds its own reader gone.
                if not data or not _write(pipes[pipe], data):
                    del pipes[pipe]
                    pipe.close()

        while pipes and process.poll() is None:
            copy(_POLL_SECONDS)
        # What it wrote last, then the end of each pipe.
        copy(0)
        copy(0)
        for pipe, fd in pipes.items():
            # A process left in the background would die of a pipe that closed with korg.
            subprocess.Popen(["cat"], stdin=pipe, stdout=fd, env={"PATH": os.defpath})
            pipe.close()

    def _forward(self, number: int, _frame: object) -> None:
        if self._process is None:
            self._early = number
        elif number not in _KEYBOARD or not _in_foreground():
            self._process.send_signal(number)


def _write(fd: int, data: bytes) -> bool:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            select.select([], [fd], [])
        except OSError:
            return False
    return True


def _in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
