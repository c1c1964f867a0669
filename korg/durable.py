"""File writes that survive a crash, and the lock that orders them across processes."""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

TEMP_PREFIX = ".korg-tmp-"

_FEW_FILES = 3
_SYNCS_AT_ONCE = 8
_SECONDS_BETWEEN_TRIES = 0.01


def sync_folder(folder: Path) -> None:
    _sync_each([folder])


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
    from concurrent.futures import ThreadPoolExecutor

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
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
            list(pool.map(_sync_each, _shares(temps.values())))
            for path in files:
                os.replace(temps[path], path)
                del temps[path]
            list(pool.map(_sync_each, _shares(folders | parents)))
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
            os.fsync(file.fileno())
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


def _shares(paths: Iterable[Path]) -> list[list[Path]]:
    listed = list(paths)
    return [listed[start::_SYNCS_AT_ONCE] for start in range(_SYNCS_AT_ONCE)]


def _sync_each(paths: list[Path]) -> None:
    for path in paths:
        fd = os.open(path, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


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
