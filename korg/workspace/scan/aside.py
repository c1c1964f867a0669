"""Gives work on the disk to a child process, so that a scan uses a second core."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

# The system itself reads ahead in a longer file.
_READ_AHEAD_BYTES = 1 << 20


@contextmanager
def aside(work: Callable[[], None], pipe: int = 0) -> Iterator[bool]:
    """Runs `work` in a child until the block ends, if a fork is safe. Yields whether it does.

    The child keeps only the descriptor `pipe`, so it holds none of its parent's locks.
    """
    child = None
    if threading.active_count() == 1:
        with suppress(OSError):
            child = os.fork()
    if child == 0:
        try:
            os.closerange(0, pipe)
            os.closerange(pipe + bool(pipe), 1024)
            work()
        finally:
            os._exit(0)
    try:
        yield bool(child)
    finally:
        with suppress(ChildProcessError, ProcessLookupError):
            if child and os.waitpid(child, os.WNOHANG)[0] == 0:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def read_ahead(paths: Iterable[bytes]) -> None:
    """Asks the system for the files without waiting, so that the disk fetches many at once.

    Run it `aside`: closing a database would release the locks that this process has on it.
    """
    if sys.platform == "linux":
        for path in paths:
            with suppress(OSError):
                fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                try:
                    os.posix_fadvise(fd, 0, _READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(fd)
