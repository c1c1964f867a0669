"""File writes that survive a crash, and the lock that orders them across processes."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TEMP_PREFIX = ".korg-tmp-"


def sync_folder(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def make_folder(folder: Path) -> None:
    """Create `folder` and its parents durably, for this user's eyes only."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def replace_file(path: Path, data: bytes) -> None:
    """Afterwards `path` holds `data`; after a crash it holds that or what it held before."""
    with _staged(path, data) as temp:
        os.replace(temp, path)


def create_file(path: Path, data: bytes) -> None:
    """Like `replace_file`, but a file that exists wins, also in a race."""
    with _staged(path, data) as temp, suppress(FileExistsError):
        os.link(temp, path)


@contextmanager
def _staged(path: Path, data: bytes) -> Iterator[Path]:
    make_folder(path.parent)
    temp = path.with_name(TEMP_PREFIX + os.urandom(8).hex())
    try:
        with open(os.open(temp, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield temp
        sync_folder(path.parent)
    finally:
        temp.unlink(missing_ok=True)


class Lock:
    """A re-entrant lock on an existing file or folder, across threads and processes.

    The kernel releases it when its holder dies, so there is never a stale lock to clean up.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._threads = threading.RLock()
        self._held = False

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._threads:
            if self._held:
                yield
                return
            fd = os.open(self._path, os.O_RDONLY)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX)
                self._held = True
                yield
            finally:
                self._held = False
                # Closing is not enough while a forked child has a copy of the descriptor.
                fcntl.flock(fd, fcntl.LOCK_UN)
                os.close(fd)
