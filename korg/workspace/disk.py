"""Reads files and symlinks safely, though another process may replace them at any moment."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path

OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# A folder on the way, such as /home, may be one that the user can enter but not list.
_PASS_FOLDER = OPEN_FOLDER | getattr(os, "O_PATH", 0)
GONE = (FileNotFoundError, NotADirectoryError)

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
    path: str | bytes | Path, folder: int | None = None, limit: int | None = None
) -> tuple[bytes, os.stat_result]:
    """A file's bytes or a symlink's target, with its status from just before the read."""
    status = os.lstat(path, dir_fd=folder)
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(os.fsencode(path), dir_fd=folder), status
    _require_file(status, limit)
    # With these flags, a FIFO or symlink that was just swapped in cannot hang or mislead us.
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        for _ in range(3):
            status = os.fstat(fd)
            _require_file(status, limit)
            data = os.read(fd, status.st_size + 1)
            if len(data) != status.st_size:
                with open(fd, "rb", buffering=0, closefd=False) as file:
                    data += file.readall()
            if stamp(os.fstat(fd)) == stamp(status):
                break
            os.lseek(fd, 0, os.SEEK_SET)
        return data, status
    finally:
        os.close(fd)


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
        raise NotStorable("too large")
