"""Reads files and symlinks safely, though another process may replace them at any moment."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path

from korg.workspace.sqlite import MAGIC, WAL_HEADER, committed

OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# A folder on the way, such as /home, may be one that the user can enter but not list.
_PASS_FOLDER = OPEN_FOLDER | getattr(os, "O_PATH", 0)
GONE = (FileNotFoundError, NotADirectoryError)
TOO_LARGE = "too large"
# How long a database that is being written is read again, in search of one whole state.
_DATABASE_SECONDS = 2
# Descriptors of databases that this process also uses itself, by device and inode.
_kept_open: dict[tuple[int, int], int] = {}

# Mode, size, modified, changed, inode. No program can set the last two at will.
Stamp = tuple[int, int, int, int, int]


class NotStorable(OSError):
    """What is there cannot go into a snapshot. The argument is the reason."""


stamp: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino"
)


def stamp_at(path: bytes | Path) -> Stamp | None:
    with suppress(OSError):
        return stamp(os.stat(path))
    return None


def size_and_time(path: bytes | Path) -> str | None:
    """What a snapshot notes of a file or folder that it does not store. None if there is none."""
    with suppress(OSError):
        if stat.S_IFMT((status := os.lstat(path)).st_mode) in (stat.S_IFREG, stat.S_IFDIR):
            return f"{status.st_size} {status.st_mtime_ns}"
    return None


def is_missing(path: Path) -> bool:
    """Whether the path is certainly gone. One that korg may not look at is not."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


@contextmanager
def open_below(root: bytes | Path, folder: str | bytes) -> Iterator[int]:
    """Opens a folder below `root` without following a link, which could lead out of `root`."""
    names = list(filter(None, os.fsencode(folder).split(b"/")))
    fd = os.open(root, OPEN_FOLDER)
    try:
        for depth, name in enumerate(names, 1):
            flags = OPEN_FOLDER if depth == len(names) else _PASS_FOLDER
            fd, outer = os.open(name, flags, dir_fd=fd), fd
            os.close(outer)
        yield fd
    finally:
        os.close(fd)


def read_entry(
    path: str | bytes | Path,
    folder: int | None = None,
    limit: int | None = None,
    *,
    raw: bool = False,
) -> tuple[bytes, os.stat_result]:
    """A file's bytes or a symlink's target, with its status from just before the read.

    Unless `raw`, a SQLite database reads as one file with exactly its committed rows.
    """
    status = os.lstat(path, dir_fd=folder)
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(os.fsencode(path), dir_fd=folder), status
    _require_file(status, limit)
    with _opened(path, folder, status) as (fd, database):
        for _ in range(3):
            status = os.fstat(fd)
            _require_file(status, limit)
            if database and not raw:
                return _read_database(os.fsencode(path), folder, fd, limit), status
            data = _read_all(fd, status.st_size)
            if stamp(os.fstat(fd)) == stamp(status):
                break
        return data, status


def is_database(path: str | bytes | Path, folder: int | None = None) -> bool:
    with suppress(OSError):
        _require_file(status := os.lstat(path, dir_fd=folder), None)
        with _opened(path, folder, status) as (_, database):
            return database
    return False


@contextmanager
def _opened(
    path: str | bytes | Path, folder: int | None, status: os.stat_result
) -> Iterator[tuple[int, bool]]:
    """A descriptor of the file, and whether that is a SQLite database."""
    if (fd := _kept_open.get((status.st_dev, status.st_ino))) is not None:
        yield fd, os.pread(fd, len(MAGIC), 0) == MAGIC
        return
    # With these flags, a FIFO or symlink that was just swapped in cannot hang or mislead us.
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    database = False
    try:
        _require_file(status := os.fstat(fd), None)
        database = os.pread(fd, len(MAGIC), 0) == MAGIC
        yield fd, database
    finally:
        # Closing it would release the locks of a program that uses both it and korg's Python API.
        if database and _is_open_twice(fd, status):
            _kept_open[status.st_dev, status.st_ino] = fd
        else:
            os.close(fd)


def _is_open_twice(fd: int, status: os.stat_result) -> bool:
    with suppress(OSError):
        for other in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if other != fd and os.path.samestat(os.fstat(other), status):
                    return True
    return False


def _read_all(fd: int, size: int) -> bytes:
    """The file's bytes, of which `size` are expected."""
    data = os.pread(fd, size + 1, 0)
    while len(data) != size and (more := os.pread(fd, max(size, 1 << 16), len(data))):
        data += more
    return data


def _read_database(path: bytes, folder: int | None, fd: int, limit: int | None) -> bytes:
    """Takes no lock, which could fail the owner's writes, but reads until the files agree."""

    def sidecar(ending: bytes, most: int | None = None) -> bytes:
        with suppress(*GONE):
            if stat.S_ISREG((status := os.lstat(path + ending, dir_fd=folder)).st_mode):
                _require_file(status, limit and 4 * limit)
                with _opened(path + ending, folder, status) as (other, _):
                    return os.pread(other, most, 0) if most else _read_all(other, status.st_size)
        return b""

    until = time.monotonic() + _DATABASE_SECONDS
    while True:
        header, data = sidecar(b"-wal", WAL_HEADER), _read_all(fd, os.fstat(fd).st_size)
        wal, journal = sidecar(b"-wal"), sidecar(b"-journal")
        # Until a log starts anew, with another header, it has every page that a checkpoint writes.
        steady = header or data == _read_all(fd, len(data))
        if steady and header == sidecar(b"-wal", WAL_HEADER):
            return committed(data, wal, journal)
        if time.monotonic() > until:
            raise NotStorable("database that never stood still")


def read_optional(path: str | bytes | Path, *, follow: bool = True, last: int = 0) -> bytes:
    """The bytes of a regular file, or its `last` ones, or none if there is no such file to read."""
    try:
        _require_file(os.stat(path, follow_symlinks=follow), None)
        flags = os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW)
        with open(path, "rb", buffering=0, opener=lambda name, _: os.open(name, flags)) as file:
            status = os.fstat(file.fileno())
            _require_file(status, None)
            if last:
                file.seek(max(0, status.st_size - last))
            return file.readall()
    except (OSError, ValueError) as error:
        # Ignore rules that a failing disk withholds must not pass for none: they shield secrets.
        if isinstance(error, OSError) and error.errno == errno.EIO:
            raise
        return b""


def _require_file(status: os.stat_result, limit: int | None) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise NotStorable("special file")
    if limit is not None and status.st_size > limit:
        raise NotStorable(TOO_LARGE)
