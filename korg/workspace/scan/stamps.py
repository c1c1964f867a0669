"""Checks whether files still have the size and times that the last scan saw: most of its work."""

import os
import select
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from korg.workspace.disk import GONE, OPEN_FOLDER, stamp
from korg.workspace.objects import SnapshotBudget
from korg.workspace.scan.cache import CachedFolder, digest

# With fewer bytes of names, a fork costs about what it saves.
_WORTH_A_FORK = 100_000
_END = b"end"


def stamps_hold(listing: CachedFolder, fd: int) -> bool:
    lstat = os.lstat
    try:
        stamps = [stamp(lstat(name, dir_fd=fd)) for name in listing.plain_names()]
    except GONE:
        return False
    return digest(stamps) == listing.stamps


@contextmanager
def checked_aside(
    root: bytes, listings: Mapping[bytes, CachedFolder], budget: SnapshotBudget
) -> Iterator[Callable[[], list[bytes]] | None]:
    """Has a child check every listing, if that pays and is safe. Yields a way to wait for it.

    The answer is the folders whose stamps do not hold, or all of them if the child failed.
    """

    def answer() -> list[bytes]:
        # Every snapshot goes on to need it, and it takes about as long as the child still does.
        import pygit2  # noqa: F401

        poll = select.poll()
        poll.register(reading, select.POLLIN)
        while not poll.poll(50):
            budget.check_time()
        with open(reading, "rb", closefd=False) as pipe:
            *paths, end = pipe.read().split(b"\0")
        return paths if end == _END else list(listings)

    large = sum(len(listing.plain) for listing in listings.values()) >= _WORTH_A_FORK
    with ExitStack() as cleanup:
        child = None
        if large and threading.active_count() == 1:
            reading, writing = os.pipe()
            cleanup.callback(os.close, reading)
            with suppress(OSError):
                child = os.fork()
            if child == 0:
                _report(root, listings, writing)
            os.close(writing)
        if child:
            cleanup.callback(_end, child)
        yield answer if child else None


def _report(root: bytes, listings: Mapping[bytes, CachedFolder], pipe: int) -> None:
    try:
        # It must hold none of the parent's locks, nor the other end of its own pipe.
        os.closerange(0, pipe)
        os.closerange(pipe + 1, 1024)
        changed = [path for path, listing in listings.items() if not _holds(root + path, listing)]
        with open(pipe, "wb") as file:
            file.write(b"\0".join([*changed, _END]))
    finally:
        os._exit(0)


def _holds(folder: bytes, listing: CachedFolder) -> bool:
    with suppress(OSError):
        fd = os.open(folder, OPEN_FOLDER)
        try:
            return stamps_hold(listing, fd)
        finally:
            os.close(fd)
    return False


def _end(child: int) -> None:
    with suppress(ChildProcessError, ProcessLookupError):
        if os.waitpid(child, os.WNOHANG)[0] == 0:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
