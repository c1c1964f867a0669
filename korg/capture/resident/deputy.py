"""A fork of the parent that runs one command for `delegating.py`, as that process would have."""

import _thread
import io
import os
import resource
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from korg.capture.resident.delegating import STOPS, TYPED_BYTES, limits, start_up_variables
from korg.cli.calling import call_korg, run
from korg.cli.commands import plain_call
from korg.cli.main import READERS, RESTORERS
from korg.cli.output import INTERRUPTED

SERVED = READERS + RESTORERS


def stand_in(connection: socket.socket, call: tuple[Any, ...]) -> None:
    """Runs the call, or returns or raises to leave it to its caller. The process must then end."""
    sys.argv, folder, umask, their_limits, environment, at_start, encodings = call
    # A line that is not plain may name a file that only the caller has, such as /dev/fd/63.
    if sys.argv[1] not in SERVED or at_start != start_up_variables():
        return
    if not plain_call(sys.argv[1:]):
        return
    os.chdir(folder)
    # macOS lets each application into its own choice of folders.
    os.scandir().close()
    os.umask(umask)
    # This fails if the parent was started under a lower hard limit.
    for kind, limit in their_limits.items() - limits().items():
        resource.setrlimit(kind, limit)
    os.environb.clear()
    os.environb.update(environment)
    time.tzset()
    line, theirs = socket.socketpair()
    with theirs:
        socket.send_fds(connection, [b"."], [theirs.fileno()])
    # None come from a caller that has given up waiting, and runs the command itself.
    if descriptors := socket.recv_fds(line, 1, 4)[1]:
        _take_streams(descriptors, encodings)
        code = _run(line)
        # A late signal must not keep the exit code from the caller.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
        # Whoever reads the output need not wait until this process's memory is freed.
        os.closerange(0, 3)
        line.sendall(bytes([code]))


class _Keyboard(io.RawIOBase):
    """The caller's terminal, as the caller reads it.

    It has no descriptor, or `input` would read the terminal by itself.
    """

    def __init__(self, descriptor: int) -> None:
        self._caller = socket.socket(fileno=descriptor)

    def isatty(self) -> bool:
        return True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._caller.send(b"?")
        return self._caller.recv_into(buffer)


def _take_streams(descriptors: list[int], encodings: list[tuple[str, str]]) -> None:
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(descriptors[number], number)
        os.close(descriptors[number])
        by_line = name == "stderr" or bool(os.environ.get("PYTHONUNBUFFERED"))
        how = "w" if number else "r", 1 if by_line else -1, *encodings[number]
        setattr(sys, name, open(number, *how, closefd=False))  # noqa: SIM115
    if descriptors[3:]:
        typed = io.BufferedReader(_Keyboard(descriptors[3]), TYPED_BYTES)
        sys.stdin = io.TextIOWrapper(typed, *encodings[0])


def _run(line: socket.socket) -> int:
    def follow_caller() -> None:
        with suppress(OSError):
            while number := line.recv(1):
                if number[0] == signal.SIGTSTP:
                    going.acquire()
                elif number[0] == signal.SIGCONT:
                    going.release()
                signal.pthread_kill(main_thread, number[0])
        # The caller was killed. A restore stops as if it had been, and can be recovered.
        os._exit(1)

    def pause(*_: object) -> None:
        # Truly stopped, it would keep the project's lock for good if its caller were then killed.
        with going:
            pass

    main_thread, going = threading.get_ident(), threading.RLock()
    signal.signal(signal.SIGTSTP, pause)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (*STOPS, signal.SIGTSTP))
    for number in STOPS:
        signal.signal(number, signal.default_int_handler)
    try:
        try:
            # A scan forks no helper beside a `Thread`. This one holds nothing that a helper needs.
            _thread.start_new_thread(follow_caller, ())
            return run(call_korg)
        finally:
            with suppress(OSError):
                sys.stdout.flush()
    except SystemExit as end:
        return int(end.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
