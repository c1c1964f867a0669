"""Keeps a copy of each git repository in a project, so that a deleted `.git` can come back.

A copy follows its repository for as long as that is whole. Once the repository is deleted, gutted
or replaced, the copy stays as it was last, and whatever stands in its place gets another. A
snapshot holds only each copy's random name, so nothing that carries snapshots carries a copy.
"""

import fcntl
import hashlib
import math
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, Struct, field, msgpack

from korg.durable import make_folder, replace_file, sync_file, sync_folder
from korg.workspace.content import Content
from korg.workspace.disk import GONE, read_entry, read_optional
from korg.workspace.git.layout import (
    Listing,
    digest_now,
    digest_of,
    held_objects,
    is_repository,
    list_files,
    packed_objects,
    place_in,
    telling_paths,
)
from korg.workspace.git.usergit import Repository, ask_git, has_git
from korg.workspace.objects import OverBudget, SnapshotBudget, Store
from korg.workspace.trees import Refs

_NAME = re.compile("[0-9a-f]{16}")
# Git removes none of these, in a repository or in those of its submodules.
_LASTING = re.compile(
    r"(?:modules/.+/)?(?:config|objects|packed-refs)|hooks|info|logs|lfs(?:/objects)?"
)
_INLINE_BYTES = 32 << 10
_CHUNK = 16 << 20
# What a snapshot that keeps to no limit, such as a restore's, may copy.
_UNBUDGETED_BYTES = 256 << 20
# A second change within one tick of the file system's clock leaves the same times.
_TICK_NS = 20_000_000
# The kernel has written out whatever is older.
_UNSYNCED_SECONDS = 60
_FICLONE = 0x40049409
_ATTEMPTS = 3


class CopiedFile(Struct, frozen=True, array_like=True, gc=False):
    """A file, folder or link. Its content is `data`, or else the shared file named `shared`."""

    mode: int
    size: int = 0
    modified: int = 0
    # Its change time, or 0 if that was too recent to show a later change.
    changed: int = 0
    data: bytes = b""
    shared: str = ""


class GitCopy(Struct, frozen=True):
    """A repository as it was last seen whole. Paths are bytes on disk, as some are not UTF-8."""

    inode: int
    raw_files: dict[bytes, CopiedFile]
    raw_refs: tuple[bytes, dict[bytes, str], tuple[str, ...]]

    def files(self) -> dict[str, CopiedFile]:
        return {os.fsdecode(path): file for path, file in self.raw_files.items()}

    def refs(self) -> Refs:
        head, branches, stash = self.raw_refs
        named = {os.fsdecode(name): commit for name, commit in branches.items()}
        return Refs(os.fsdecode(head) or None, named, stash)

    def shared(self) -> set[str]:
        return {file.shared for file in self.raw_files.values() if file.shared}

    def is_of(self, found: Listing) -> bool:
        """Whether `found` is this repository, of which some file is then still as it was."""
        files, top = self.files(), found[""]
        assert top
        if not (stat.S_ISDIR(top.st_mode) and stat.S_ISDIR(files[""].mode)):
            return stat.S_IFMT(top.st_mode) == stat.S_IFMT(files[""].mode)
        # A new folder often gets the inode of one that was just deleted, so that comes last.
        return any(
            (old := files.get(path)) and (old.size, old.modified) == (now.st_size, now.st_mtime_ns)
            for path, now in found.items()
            if now
        ) or (top.st_ino == self.inode and "description" not in files)


class _Place(Struct):
    """What is known of one path at which a `.git` is or was."""

    # The copies of the repositories that stood there, oldest first, and that of the present one.
    copies: list[str] = field(default_factory=list)
    current: str | None = None
    # The copies that lack their repository's latest changes.
    behind: set[str] = field(default_factory=set)
    # The `telling_paths`, joined by NUL, and their digest when the copy was made.
    telling: bytes = b""
    digest: bytes = b""


class GitCopies:
    """The copies in one project's store. Hold the project's lock to change them."""

    def __init__(self, store: Store, linked: str = "") -> None:
        """Paths count from the history's first folder, or from the one whose id is `linked`."""
        self.folder = store.path.parent / "git"
        self._places_file = self.folder / f"places{linked}"
        self.shared = self.folder / "files"

    def read(self, name: str) -> GitCopy | None:
        with suppress(DecodeError):
            if _NAME.fullmatch(name):
                return msgpack.decode(read_optional(self.folder / name), type=GitCopy)
        return None

    def names(self) -> list[str]:
        return sorted(filter(_NAME.fullmatch, (path.name for path in self.folder.glob("*"))))

    def paths(self) -> list[str]:
        """Where in the project a repository is or was."""
        return list(map(os.fsdecode, self._places()))

    def names_at(self, path: str) -> list[str]:
        """The copies of the repositories that have stood at `path`, oldest first."""
        return self._places().get(os.fsencode(path), _Place()).copies

    def is_behind(self, name: str) -> bool:
        return any(name in place.behind for place in self._places().values())

    def has_any(self, copy: GitCopy, oids: set[str]) -> bool:
        """Whether the copied repository had any of these objects."""
        files = copy.files()
        indexes = (self.shared / f.shared for path, f in files.items() if path.endswith(".idx"))
        loose = any(f"objects/{oid[:2]}/{oid[2:]}" in files for oid in oids)
        return loose or bool(packed_objects(indexes, oids))

    def update(self, root: Path, paths: Iterable[bytes], budget: SnapshotBudget) -> dict[str, str]:
        """Follows each `.git` at `paths` or seen earlier, and names the copy of each."""
        places, changed = self._places(), False
        for path in {*paths, *(path for path, place in places.items() if place.current)}:
            git, place = root / os.fsdecode(path), places.get(path, _Place())
            if self._is_as_copied(git, place):
                continue
            before = msgpack.encode(place)
            if is_repository(git):
                self._follow(git, places.setdefault(path, place), budget, nested=path != b".git")
            else:
                place.current = None
            changed |= before != msgpack.encode(place)
        if changed:
            replace_file(self._places_file, msgpack.encode(places))
        return {os.fsdecode(path): place.current for path, place in places.items() if place.current}

    def unneeded(self, named: Container[str]) -> list[Path]:
        """What can go if only the `named` copies and those of present repositories are kept."""
        lists = list(self.folder.glob("places*"))
        present = {place.current for each in lists for place in self._places(each).values()}
        kept = {name for name in self.names() if name in named or name in present}
        going = [
            p for p in self.folder.glob("*") if p.name not in {*kept, "files"} and p not in lists
        ]
        needed = self._shared_by(kept)
        return going + [path for path in self.shared.glob("*") if path.name not in needed]

    def _places(self, file: Path | None = None) -> dict[bytes, _Place]:
        with suppress(DecodeError):
            return msgpack.decode(
                read_optional(file or self._places_file), type=dict[bytes, _Place]
            )
        return {}

    def _shared_by(self, names: Iterable[str]) -> set[str]:
        return {name for copy in filter(None, map(self.read, names)) for name in copy.shared()}

    def _is_as_copied(self, git: Path, place: _Place) -> bool:
        if not (name := place.current):
            return False
        is_there = name in place.behind or os.path.exists(self.folder / name)
        return is_there and place.digest == digest_now(git, os.fsdecode(place.telling).split("\0"))

    def _follow(self, git: Path, place: _Place, budget: SnapshotBudget, *, nested: bool) -> None:
        """A repository that cannot be copied never stops a snapshot. Its copy is `behind`."""
        name, done = place.current, False
        place.digest = b""
        # Git may be at work meanwhile.
        for _ in range(_ATTEMPTS):
            try:
                began, found = time.time_ns(), list_files(git)
                telling, refs = telling_paths(found, nested=nested), _refs_of(git)
                digest = digest_of(git, telling.values())
                name, old = self._copy_of(git, place, found, refs)
                files = self._store(git, found, old, budget)
            except GONE:
                name = place.current
                continue
            except (PermissionError, OverBudget):
                break
            if digest == digest_now(git, list(telling)):
                if done := files is not None:
                    self._write(name, old, _copy(found, files or {}, refs))
                if max(status.st_ctime_ns for status in telling.values()) < began - _TICK_NS:
                    place.telling, place.digest = os.fsencode("\0".join(telling)), digest
                break
            name = place.current
        place.current = name = name or os.urandom(8).hex()
        if name not in place.copies:
            place.copies.append(name)
        (place.behind.discard if done else place.behind.add)(name)

    def _copy_of(
        self, git: Path, place: _Place, found: Listing, refs: Refs
    ) -> tuple[str, GitCopy | None]:
        """The copy that may follow this repository. One that has come back takes up its old one."""
        for name in place.copies:
            copy, returns = self.read(name), name != place.current
            if copy is None and not returns:
                return name, None
            if copy and copy.is_of(found) and _is_whole(git, copy, found, refs, returns):
                return name, copy
        return os.urandom(8).hex(), None

    def _store(
        self, git: Path, found: Listing, old: GitCopy | None, budget: SnapshotBudget
    ) -> dict[str, CopiedFile] | None:
        """Stores what `old` lacks. None if there is no room for it."""
        make_folder(self.shared)
        known, there, files = old.files() if old else {}, {"", *os.listdir(self.shared)}, {}
        # Half, so that the copy never takes the room that snapshots need.
        room = min(budget.room - budget.spent, shutil.disk_usage(self.shared).free) / 2
        room = min(room, _UNBUDGETED_BYTES) if budget.room == math.inf else room
        settled, added = time.time_ns() - _TICK_NS, False
        for path, listed in found.items():
            file, source = known.get(path), place_in(git, path)
            # `git gc` may write a pack again under the same name.
            same = file and file.changed == listed.st_ctime_ns if listed else "/pack/" not in path
            if file and same and file.shared in there:
                files[path] = file
                continue
            status = listed or os.lstat(source)
            changed = status.st_ctime_ns if status.st_ctime_ns < settled else 0
            facts = status.st_mode, status.st_size, status.st_mtime_ns, changed
            if stat.S_ISDIR(status.st_mode):
                files[path] = CopiedFile(status.st_mode)
            elif stat.S_ISLNK(status.st_mode) or (listed and status.st_size <= _INLINE_BYTES):
                files[path] = CopiedFile(*facts, read_entry(source, Content.whole)[0])
            else:
                key = path, status.st_ino, status.st_size, listed and listed.st_ctime_ns
                name = hashlib.sha1(ascii(key).encode()).hexdigest()
                files[path], added = CopiedFile(*facts, shared=name), True
                if name in there or (not listed and _linked(source, self.shared / name, status)):
                    continue
                if (room := room - status.st_size) < 0:
                    return None
                budget.spend(status.st_size)
                copy_file(source, self.shared / f"{name}.part", budget)
                os.replace(self.shared / f"{name}.part", self.shared / name)
        if added:
            sync_folder(self.shared)
        return files

    def _write(self, name: str, old: GitCopy | None, new: GitCopy) -> None:
        if new != old:
            replace_file(self.folder / name, msgpack.encode(new))
        # After `git gc`, the packs that it replaced must not stay on disk for korg's sake.
        if old and (dropped := old.shared() - new.shared()):
            for each in dropped - self._shared_by(set(self.names()) - {name}):
                (self.shared / each).unlink(missing_ok=True)


def _refs_of(git: Path) -> Refs:
    repository = Repository.at(git.parent)
    return repository.refs() if repository and repository.own == git else Refs()


def _copy(found: Listing, files: dict[str, CopiedFile], refs: Refs) -> GitCopy:
    branches = {os.fsencode(name): commit for name, commit in refs.branches.items()}
    return GitCopy(
        top.st_ino if (top := found[""]) else 0,
        {os.fsencode(path): file for path, file in files.items()},
        (os.fsencode(refs.head or ""), branches, refs.stash),
    )


def _is_whole(git: Path, copy: GitCopy, found: Listing, refs: Refs, returns: bool) -> bool:
    """Whether the repository has lost nothing since `copy` but what git's own upkeep removes.

    One that `returns` after a time away must also have all of its branches and stashes.
    """
    then, files = copy.refs(), copy.files()
    gone = files.keys() - found.keys()
    if any(map(_LASTING.fullmatch, gone)):
        return False
    lost_branches = {f"refs/heads/{name}" for name in then.branches.keys() - refs.branches.keys()}
    if refs.head in lost_branches or (returns and (lost_branches or {*then.stash} - {*refs.stash})):
        return False
    removed = {path for path in gone if files[path].shared and "objects/" in path}
    tips = {*then.branches.values(), *then.stash} if removed else set()
    if held_objects(git / "objects", tips) != tips:
        return False
    packs = [path for path in found.keys() - files.keys() if path.endswith(".pack")]
    for inner in {path.rpartition("objects/")[0] for path in removed}:
        # Git has just walked every object if it repacked, and to do so again would take as long.
        repacked = not returns and any(pack.startswith(f"{inner}objects/") for pack in packs)
        if f"{inner}HEAD" in found and not _is_connected(git / inner, repacked):
            return False
    return True


def _is_connected(git: Path, repacked: bool) -> bool:
    """Whether all that the refs lead to is there. Nothing is fetched for a partial clone."""
    if not has_git():
        return repacked
    walk = (
        "rev-list",
        "--all",
        "--quiet",
        "--missing=allow-promisor",
        *["--objects"] * (not repacked),
    )
    return ask_git(f"--git-dir={git}", "--work-tree=/", *walk) is not None


def _linked(source: str, target: Path, status: os.stat_result) -> bool:
    """Gives the file a second name, which changes only its link count and change time."""
    try:
        os.link(source, target)
    except OSError:
        return False
    # Git does not sync every object that it writes. The sync of the folder flushes the drive.
    if status.st_mtime > time.time() - _UNSYNCED_SECONDS:
        with open(target, "rb") as file:
            os.fsync(file.fileno())
    return True


def copy_file(
    source: str | Path,
    target: Path,
    budget: SnapshotBudget,
    sync: Callable[[int], None] = sync_file,
) -> None:
    """Copies durably, by reflink if it can. It resumes an attempt that ran out of time."""
    flags = os.O_WRONLY | os.O_CREAT
    with open(source, "rb") as old, open(os.open(target, flags, 0o600), "wb") as new:
        try:
            if _cloned(old.fileno(), new.fileno()):
                return
            old.seek(new.seek(0, os.SEEK_END))
            while data := old.read(_CHUNK):
                new.write(data)
                new.flush()
                budget.check_time()
        finally:
            sync(new.fileno())


def _cloned(old: int, new: int) -> bool:
    with suppress(OSError):
        return sys.platform == "linux" and fcntl.ioctl(new, _FICLONE, old) == 0
    return False
