"""Finds the files that a program can write through mmap.

Such a write raises no event, and one to a page that is already dirty leaves the file's times alone.
"""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress

CAN_FIND_MAPPED = sys.platform == "linux"
_READ_WRITE = stat.S_IRUSR | stat.S_IWUSR


def mapped_files(root: bytes) -> set[bytes]:
    """The paths below `root`, which ends in a slash, in each process that this one may look at."""
    found: set[bytes] = set()
    with suppress(OSError):
        for pid in filter(bytes.isdigit, os.listdir(b"/proc") if CAN_FIND_MAPPED else ()):
            with suppress(OSError):
                found.update(_open_in(b"/proc/" + pid, root))
                found.update(_mapped_in(b"/proc/" + pid, root))
    return {path.removeprefix(root) for path in found}


def _open_in(process: bytes, root: bytes) -> Iterator[bytes]:
    """A file that is open to read and write may have been mapped for a moment."""
    for fd in os.listdir(process + b"/fd"):
        link = process + b"/fd/" + fd
        try:
            path = os.readlink(link)
            if path.startswith(root) and os.lstat(link).st_mode & _READ_WRITE == _READ_WRITE:
                yield path
        except OSError:
            continue


def _mapped_in(process: bytes, root: bytes) -> Iterator[bytes]:
    """A mapping outlives its descriptor."""
    with open(process + b"/maps", "rb", buffering=0) as file:
        maps = file.read()
    # The kernel escapes nothing but line breaks.
    for line in maps.split(b"\n") if root.replace(b"\n", rb"\012") in maps else ():
        fields = line.replace(rb"\012", b"\n").split(maxsplit=5)
        if len(fields) == 6 and fields[1][1::2] == b"ws" and fields[5].startswith(root):
            yield fields[5]
