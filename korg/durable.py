"""File writes that survive a crash, and the lock that orders them across processes."""

import errno
import fcntl
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

TEMP_PREFIX = ".korg-tmp-"

# `map`, or a thread pool's: syncs that wait together share the disk's flushes.
Each = Callable[[Callable[[Any], None], Iterable[Any]], Iterable[None]]

_FEW_FILES = 3
_SYNCS_AT_ONCE = 8
_SECONDS_BETWEEN_TRIES = 0.01
# On macOS, `fsync` only hands data to the drive, whose cache may reorder or lose it. This command
# also empties that cache, of every file's data, and takes milliseconds.
_FLUSH: int | None = getattr(fcntl, "F_FULLFSYNC", None)
# How network and other file systems refuse it.
_NO_FLUSH = errno.ENOTSUP, errno.ENOTTY, errno.EINVAL


def sync_file(fd: int) -> None:
    """Returns once the file or folder would survive a power cut."""
    if not _flush_drive(fd):
        os.fsync(fd)


def sync_data(fd: int) -> None:
    """Like `sync_file`, but the file's times may be left behind."""
    if not _flush_drive(fd):
        getattr(os, "fdatasync", os.fsync)(fd)


def append_unsynced(fd: int, size: int, data: bytes) -> None:
    """Appends to a file of that `size`, and has the disk begin on it, so that a sync waits less."""
    rest = data
    while rest:
        rest = rest[os.write(fd, rest) :]
    if sys.platform == "linux":
        # Linux starts to write out the range. Without its last byte, the last page stays cached.
        os.posix_fadvise(fd, size, len(data) - 1, os.POSIX_FADV_DONTNEED)


@contextmanager
def syncing() -> Iterator[Callable[[int], None]]:
    """A `sync_file` for many files, from any thread. They are durable once the block has ended.

    Each drive is flushed only once, so within the block nothing may come to point to them.
    """
    drives: dict[int, int] = {}

    def sync(fd: int) -> None:
        os.fsync(fd)
        if _FLUSH and (drive := os.fstat(fd).st_dev) not in drives:
            drives[drive] = kept = os.dup(fd)
            cleanup.callback(os.close, kept)

    with ExitStack() as cleanup:
        yield sync
        for fd in drives.values():
            _flush_drive(fd)


def _flush_drive(fd: int) -> bool:
    """Syncs the file and empties its drive's cache. False where there is no such command."""
    try:
        return _FLUSH is not None and fcntl.fcntl(fd, _FLUSH) == 0
    except OSError as error:
        if error.errno in _NO_FLUSH:
            return False
        raise


def sync_folder(folder: Path) -> None:
    sync_paths([folder])


def sync_paths(paths: Iterable[Path], each: Each = map) -> None:
    """Makes files and folders durable, in no order."""

    def sync_path(path: Path) -> None:
        fd = os.open(path, os.O_RDONLY)
        try:
            sync(fd)
        finally:
            os.close(fd)

    with syncing() as sync:
        list(each(sync_path, paths))


def make_folder(folder: Path) -> None:
    """Create `folder` and its parents durably, for this user's eyes only."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def replace_file(path: Path, data: bytes) -> None:
    """Afterwards `path` holds `data`; after a crash it holds that or what it held before."""
    make_folder(path.parent)
    with staged(path, os.replace) as file:
        file.write(data)


def replace_files(files: Mapping[Path, bytes]) -> None:
    """`replace_file` for each. Syncs that wait together share the disk's flushes."""
    if len(files) <= _FEW_FILES:
        for path, data in files.items():
            replace_file(path, data)
        return
    folders = {path.parent for path in files}
    parents = {folder.parent for folder in folders}
    for parent in parents:
        make_folder(parent)
    for folder in folders:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
    temps = {path: temp_for(path) for path in files}
    try:
        for path, temp in temps.items():
            with _create(temp) as file:
                file.write(files[path])
        sync_paths(temps.values(), _in_threads)
        for path in files:
            os.replace(temps[path], path)
            del temps[path]
        sync_paths(folders | parents, _in_threads)
    finally:
        for temp in temps.values():
            temp.unlink(missing_ok=True)


def create_file(path: Path, data: bytes) -> None:
    """Like `replace_file`, but a file that exists wins, also in a race."""
    make_folder(path.parent)
    with staged(path, _link_unless_there) as file:
        file.write(data)


@contextmanager
def staged(path: Path, publish: Callable[[Path, Path], None]) -> Iterator[BinaryIO]:
    """A private file beside `path`. Once it is written and synced, `publish` gives it that name."""
    temp = temp_for(path)
    try:
        with _create(temp) as file:
            yield file
            file.flush()
            sync_file(file.fileno())
        publish(temp, path)
        sync_folder(path.parent)
    finally:
        temp.unlink(missing_ok=True)


def _link_unless_there(temp: Path, path: Path) -> None:
    with suppress(FileExistsError):
        os.link(temp, path)


def temp_for(path: Path) -> Path:
    return path.with_name(TEMP_PREFIX + os.urandom(8).hex())


def _create(path: Path) -> BinaryIO:
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")


def _in_threads(work: Callable[[Path], None], paths: Iterable[Path]) -> list[None]:
    from concurrent.futures import ThreadPoolExecutor

    listed = list(paths)
    shares = (listed[start::_SYNCS_AT_ONCE] for start in range(_SYNCS_AT_ONCE))
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        done = pool.map(lambda share: list(map(work, share)), shares)
        return [result for share in done for result in share]


class Lock:
    """A re-entrant lock on an existing file or folder, across threads and processes.

    The kernel releases it when its holder dies, so there is never a stale lock to clean up.
    """

    def __init__(self, path: Path) -> None:
        self._path = os.fspath(path)
        self._threads = threading.RLock()
        self._depth, self._fd = 0, -1

    def held(self) -> AbstractContextManager[None]:
        return self

    @contextmanager
    def held_within(self, seconds: float) -> Iterator[bool]:
        """Holds the lock if it can be had in that time, and says whether it could."""
        end = time.monotonic() + seconds
        while not (is_held := self._take(wait=False)) and time.monotonic() < end:
            time.sleep(_SECONDS_BETWEEN_TRIES)
        try:
            yield is_held
        finally:
            if is_held:
                self.__exit__()

    def __enter__(self) -> None:
        self._take(wait=True)

    def _take(self, *, wait: bool) -> bool:
        if not self._threads.acquire(blocking=wait):
            return False
        try:
            self._depth += 1
            if self._depth == 1:
                self._fd = os.open(self._path, os.O_RDONLY)
                fcntl.flock(self._fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            self.__exit__()
            return False
        except BaseException:
            self.__exit__()
            raise
        return True

    def __exit__(self, *_: object) -> None:
        try:
            self._depth -= 1
            if not self._depth and self._fd >= 0:
                fd, self._fd = self._fd, -1
                # Closing is not enough while a forked child has a copy of the descriptor.
                fcntl.flock(fd, fcntl.LOCK_UN)
                os.close(fd)
        finally:
            self._threads.release()
