"""Runs a user's command as their shell would: same terminal, input, environment and signals."""

import os
import select
import signal
import subprocess
import termios
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO
from typing import IO, Self

KEPT_BYTES = 64 * 1024

# A terminal sends these to the command itself.
_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_POLL_SECONDS = 0.05
_PIPE_BYTES = 2**20
# A terminal gives up what it holds a few kilobytes at a time.
_LAST_READS = 32


class Passthrough:
    """While it is open, signals go to the command and do not stop korg."""

    def __init__(self) -> None:
        # The end of what was written to the streams that korg relays; None if it relays neither.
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

    def run(self, argv: Sequence[str], *, read_terminal: bool = False) -> int:
        """The exit code, or minus the fatal signal. Raises `OSError` if it cannot start.

        With `read_terminal`, output for a terminal is kept too, and passes through one of korg's.
        """
        if self._early:
            return -self._early
        relayed = [fd for fd in (1, 2) if read_terminal or not os.isatty(fd)]
        # One channel for both keeps their order.
        merged = len(relayed) == 2 and os.path.sameopenfile(1, 2)
        channels = {fd: _channel(fd) for fd in (relayed[:1] if merged else relayed)}
        pipes: dict[IO[bytes], int] = {FileIO(ours): fd for fd, (ours, _) in channels.items()}
        ends = {fd: theirs for fd, (_, theirs) in channels.items()}
        try:
            process = self._process = subprocess.Popen(
                argv, stdout=ends.get(1), stderr=ends.get(1 if merged else 2), close_fds=False
            )
        except OSError:
            for pipe in pipes:
                pipe.close()
            raise
        finally:
            for end in ends.values():
                os.close(end)
        if self._early:
            process.send_signal(self._early)
        if pipes:
            self._relay(process, pipes)
        return process.wait()

    def _relay(self, process: subprocess.Popen[bytes], pipes: dict[IO[bytes], int]) -> None:
        self.output = b""

        def copy(timeout: float) -> None:
            for pipe in select.select(pipes, [], [], timeout)[0]:
                data = _read(pipe.fileno())
                self.output = ((self.output or b"") + data)[-KEPT_BYTES:]
                # When our reader is gone, the command finds its own reader gone.
                if not data or not _write(pipes[pipe], data):
                    del pipes[pipe]
                    pipe.close()

        while pipes and process.poll() is None:
            copy(_POLL_SECONDS)
        # What it wrote last, then the end of each pipe.
        for _ in range(_LAST_READS):
            copy(0)
        for pipe, fd in pipes.items():
            # A process left in the background would die of a pipe that closed with korg.
            quiet, env = subprocess.DEVNULL, {"PATH": os.defpath}
            subprocess.Popen(["cat"], stdin=pipe, stdout=fd, stderr=quiet, env=env)
            pipe.close()

    def _forward(self, number: int, _frame: object) -> None:
        if self._process is None:
            self._early = number
        elif number not in _KEYBOARD or not _in_foreground():
            self._process.send_signal(number)


def _channel(fd: int) -> tuple[int, int]:
    """korg's end and the command's end of a pipe, or of a terminal if `fd` is one."""
    if not os.isatty(fd):
        return os.pipe()
    ours, theirs = os.openpty()
    modes = termios.tcgetattr(theirs)
    # The real terminal translates line ends.
    modes[1] &= ~termios.OPOST
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(fd))
    return ours, theirs


def _read(fd: int) -> bytes:
    try:
        return os.read(fd, _PIPE_BYTES)
    except OSError:
        # A terminal has no end of file, and fails once its other end is closed.
        return b""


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
