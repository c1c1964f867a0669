"""Forks workers at the leader's request. It has one thread, and never sees an assignment.

Its standard input is a socket to the leader, and it ends when that closes.
"""

import gc
import importlib
import os
import socket
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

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
