"""Lists the files of a `.git`, and tells cheaply whether any has changed. It only reads."""

import hashlib
import mmap
import os
import re
import stat
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from korg.workspace.disk import read_optional, stamp

# `.git`, and the names that korg builds a repository under or puts it beside `.git` with.
GIT_NAME = re.compile(rb"\.git(?:\.(?:old|new|tmp)-[0-9a-f]{8})?")
# Objects, packs and LFS files. They are named for their content, and git never writes into them.
IMMUTABLE = re.compile(
    r"(?:^|/)objects/(?:(?:[0-9a-f]{2}/)+[0-9a-f]{38,}|pack/\w+-[0-9a-f]{40,}\.\w+)$"
)
_TRANSIENT = re.compile(
    r"\.lock$|^gc\.pid$|^lfs/tmp$|^fsmonitor--daemon|(?:^|/)objects/(?:\w+/)?\.?tmp[-_]"
)
# What may be edited in place. Git replaces all else by a rename, which its folder's times show.
_EDITED = re.compile(r"(?:hooks/|info/)?[^/]*")
# The folders of loose objects. They are many, and a new object counts only once a ref names it.
_FANNED_OUT = re.compile(r"objects(?:/[0-9a-f]{2})+$")
_INDEX_HEADER = 8 + 256 * 4

# The status of each path, where "" is the `.git` itself. An immutable file has None.
Listing = dict[str, os.stat_result | None]


def is_repository(git: Path) -> bool:
    """Whether it has what git needs of a repository, or is a file or link that points to one."""
    if os.path.islink(git) or os.path.isfile(git):
        return True
    return all(os.path.exists(f"{git}/{name}") for name in ("HEAD", "objects", "refs"))


def list_files(git: Path) -> Listing:
    """All but locks and unfinished writes. A folder comes before what it holds."""
    found: Listing = {}
    pending = [""]
    while pending:
        path = pending.pop()
        if IMMUTABLE.search(path):
            found[path] = None
            continue
        status = os.lstat(place_in(git, path))
        if stat.S_ISDIR(status.st_mode):
            inner = (f"{path}/{name}".lstrip("/") for name in os.listdir(place_in(git, path)))
            pending += (each for each in inner if not _TRANSIENT.search(each))
        elif not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            continue
        found[path] = status
    return found


def place_in(git: Path, path: str) -> str:
    return f"{git}/{path}" if path else str(git)


def telling_paths(found: Listing, *, nested: bool) -> dict[str, os.stat_result]:
    """The few paths whose status shows a change to refs, settings or packs.

    Only for the project's own repository do they also show the loss of a single loose object.
    """
    spared = _FANNED_OUT.search if nested else re.compile("/" + _FANNED_OUT.pattern).search
    return {
        path: status
        for path, status in found.items()
        if status
        and (not spared(path) if stat.S_ISDIR(status.st_mode) else _EDITED.fullmatch(path))
    }


def digest_of(git: Path, statuses: Iterable[os.stat_result]) -> bytes:
    """One value for the statuses of `telling_paths`."""
    top, *rest = statuses
    first: object = stamp(top)
    if stat.S_ISDIR(top.st_mode):
        # Its times would change with each lock, which even `git status` takes.
        first = top.st_ino, sorted(n for n in os.listdir(git) if not _TRANSIENT.search(n))
    return hashlib.sha1(ascii((first, *map(stamp, rest))).encode()).digest()


def digest_now(git: Path, paths: list[str]) -> bytes | None:
    top = str(git)
    with suppress(OSError):
        return digest_of(git, [os.lstat(f"{top}/{path}" if path else top) for path in paths])
    return None


def alternates_in(objects: Path, listed: bytes) -> list[Path]:
    """The other folders of objects that the file `objects/info/alternates` names."""
    lines = os.fsdecode(listed).splitlines()
    return [Path(os.path.normpath(objects / line)) for line in lines if line and line[0] != "#"]


def held_objects(objects: Path, oids: Iterable[str]) -> set[str]:
    """Those of `oids` that a repository's folder of objects has, or borrows from another."""
    folders = [objects, *alternates_in(objects, read_optional(objects / "info/alternates"))]
    wanted = set(oids)
    held = {oid for oid in wanted for at in folders if os.path.exists(at / oid[:2] / oid[2:])}
    packs = (pack for folder in folders for pack in folder.glob("pack/*.pack"))
    return held | packed_objects((pack.with_suffix(".idx") for pack in packs), wanted - held)


def packed_objects(indexes: Iterable[Path], oids: set[str]) -> set[str]:
    """Those of `oids` that these pack indexes list (gitformat-pack, version 2, either hash)."""
    held: set[str] = set()
    for index in indexes if oids else ():
        with (
            suppress(OSError, ValueError),
            open(index, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            held.update(oid for oid in oids if _lists(data, bytes.fromhex(oid)))
    return held


def _lists(index: mmap.mmap, oid: bytes) -> bool:
    def name(row: int) -> bytes:
        return index[_INDEX_HEADER + row * len(oid) : _INDEX_HEADER + (row + 1) * len(oid)]

    rows = range(int.from_bytes(index[_INDEX_HEADER - 4 : _INDEX_HEADER]))
    return name(bisect_left(rows, oid, key=name)) == oid
