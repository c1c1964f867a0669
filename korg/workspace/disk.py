"""Reads files and symlinks safely, though another process may replace them at any moment."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import zip_longest
from operator import attrgetter
from pathlib import Path
from typing import IO, TypeVar

from korg.workspace.content import PART, Content
from korg.workspace.sqlite import MAGIC, WAL_HEADER, commit

OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# A folder on the way, such as /home, may be one that the user can enter but not list.
_PASS_FOLDER = OPEN_FOLDER | getattr(os, "O_PATH", 0)
GONE = (FileNotFoundError, NotADirectoryError)
TOO_LARGE = "too large"
# How long a database that is being written is read again, in search of one whole state.
_DATABASE_SECONDS = 2
# A file up to this size is read in one call, and a larger database is copied to a temporary file.
_AT_ONCE = 4 << 20
# Descriptors of databases that this process also uses itself, by device and inode.
_kept_open: dict[tuple[int, int], int] = {}

# Mode, size, modified, changed, inode. No program can set the last two at will.
Stamp = tuple[int, int, int, int, int]
_T = TypeVar("_T")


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
    use: Callable[[Content], _T],
    folder: int | None = None,
    limit: int | None = None,
    *,
    raw: bool = False,
) -> tuple[_T, os.stat_result]:
    """What `use` makes of a file's bytes or a symlink's target, and the status just before.

    Unless `raw`, a SQLite database reads as one file with exactly its committed rows. If a large
    file changes meanwhile, `use` is stopped and called again.
    """
    status = os.lstat(path, dir_fd=folder)
    if stat.S_ISLNK(status.st_mode):
        return use(Content.of(os.readlink(os.fsencode(path), dir_fd=folder))), status
    _require_file(status, limit)
    with _opened(path, folder, status) as (fd, database, status):
        for is_last in (False, False, True):
            _require_file(status, limit)
            if database and not raw:
                return _read_database(os.fsencode(path), folder, fd, limit, use), status
            if status.st_size <= _AT_ONCE:
                data = _read_all(fd, status.st_size)
                if is_last or stamp(os.fstat(fd)) == stamp(status):
                    return use(Content.of(data)), status
            else:
                parts = partial(_exactly, fd, status, may_change=is_last)
                with suppress(EOFError):
                    return use(Content(status.st_size, parts)), status
            status = os.fstat(fd)
    raise NotStorable("file that never stood still")


def is_database(path: str | bytes | Path, folder: int | None = None) -> bool:
    with suppress(OSError):
        _require_file(status := os.lstat(path, dir_fd=folder), None)
        with _opened(path, folder, status) as (_, database, _):
            return database
    return False


@contextmanager
def _opened(
    path: str | bytes | Path, folder: int | None, status: os.stat_result
) -> Iterator[tuple[int, bool, os.stat_result]]:
    """A descriptor of the file, whether that is a SQLite database, and its status."""
    if (fd := _kept_open.get((status.st_dev, status.st_ino))) is not None:
        yield fd, os.pread(fd, len(MAGIC), 0) == MAGIC, os.fstat(fd)
        return
    # With these flags, a FIFO or symlink that was just swapped in cannot hang or mislead us.
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    database = False
    try:
        _require_file(status := os.fstat(fd), None)
        database = os.pread(fd, len(MAGIC), 0) == MAGIC
        yield fd, database, status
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


def _parts(fd: int, size: int) -> Iterator[bytes]:
    """The first `size` bytes of a file, or as many as it still has."""
    at = 0
    while part := os.pread(fd, min(PART, size - at), at):
        at += len(part)
        yield part


def _exactly(fd: int, status: os.stat_result, *, may_change: bool) -> Iterator[bytes]:
    """Raises `EOFError` in place of its end, so that no version is stored that nothing names."""
    size = status.st_size
    for part in _parts(fd, size):
        size -= len(part)
        yield part
    if size or not (may_change or stamp(os.fstat(fd)) == stamp(status)):
        raise EOFError


def _parts_of(copy: IO[bytes]) -> Iterator[bytes]:
    copy.seek(0)
    return iter(partial(copy.read, PART), b"")


def _read_database(
    path: bytes, folder: int | None, fd: int, limit: int | None, use: Callable[[Content], _T]
) -> _T:
    """Takes no lock, which could fail the owner's writes, but copies until the files agree.

    `use` gets a copy, as a busy database stands still for far less time than storing it takes.
    """
    from tempfile import SpooledTemporaryFile

    def sidecar(ending: bytes, most: int | None = None) -> Iterator[bytes]:
        with suppress(*GONE):
            if stat.S_ISREG((status := os.lstat(path + ending, dir_fd=folder)).st_mode):
                _require_file(status, limit and 4 * limit)
                with _opened(path + ending, folder, status) as (other, _, status):
                    yield from _parts(other, most or status.st_size)

    def copied(parts: Iterator[bytes]) -> IO[bytes]:
        copy = copies.enter_context(SpooledTemporaryFile(_AT_ONCE))  # noqa: SIM115
        for part in parts:
            copy.write(part)
        return copy

    until = time.monotonic() + _DATABASE_SECONDS
    while True:
        with ExitStack() as copies:
            header = b"".join(sidecar(b"-wal", WAL_HEADER))
            data = copied(_parts(fd, os.fstat(fd).st_size))
            wal, journal = copied(sidecar(b"-wal")), copied(sidecar(b"-journal"))
            # Until a log starts anew, with another header, it has all that a checkpoint writes.
            pairs = zip_longest(_parts_of(data), _parts(fd, os.fstat(fd).st_size))
            steady = header or all(then == now for then, now in pairs)
            if steady and header == b"".join(sidecar(b"-wal", WAL_HEADER)):
                commit(data, wal, journal)
                return use(Content(data.seek(0, os.SEEK_END), partial(_parts_of, data)))
        if time.monotonic() > until:
            raise NotStorable("database that never stood still")


def read_optional(
    path: str | bytes | Path, *, follow: bool = True, first: int = -1, last: int = 0
) -> bytes:
    """A regular file's bytes, or its `first` or `last` ones. Empty if it cannot be read."""
    try:
        _require_file(os.stat(path, follow_symlinks=follow), None)
        flags = os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW)
        with open(path, "rb", buffering=0, opener=lambda name, _: os.open(name, flags)) as file:
            status = os.fstat(file.fileno())
            _require_file(status, None)
            if last:
                file.seek(max(0, status.st_size - last))
            return file.read(first)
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
