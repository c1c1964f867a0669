"""Looks at a folder as it is on disk, without passing through a symlink."""

import os
import re
import stat
from pathlib import Path

from msgspec import Struct

from korg.spelling import as_listed, has_other_spellings, is_listed
from korg.workspace.disk import GONE, size_and_time
from korg.workspace.objects import Store, Tree, git_mode
from korg.workspace.paths import join, parents, split
from korg.workspace.rebuildable import is_noise, output_folder
from korg.workspace.scan import LEFTOVER, Folder
from korg.workspace.trees import UNCOPIED, File, Meta, Snapshot, private_files, read_meta

# Where a restore puts or builds a repository. It can do so again.
_OLD_GIT = re.compile(r"(?:^|/)\.git\.(?:old|tmp)-[0-9a-f]{8}/?$")


class Status(Struct, frozen=True, gc=False):
    """What a restore needs of an `os.stat_result`, which takes several times the memory."""

    st_mode: int
    st_uid: int
    st_ctime: float


class DiskView:
    """Answers questions about paths, and asks the disk only once for each.

    As in a snapshot, a path names only what is spelled just so, whatever else the disk finds by it.
    With `any_folder`, that holds only for files.
    """

    def __init__(self, root: Path, *, any_folder: bool = False) -> None:
        self.root, self._any_folder = root, any_folder
        self._names: dict[str, set[str]] = {}
        self._statuses: dict[str, Status | None] = {}

    def status(self, path: str) -> Status | None:
        if path not in self._statuses:
            try:
                reachable = all(map(self.is_folder, parents(path)))
                found = os.lstat(self.root / path) if reachable else None
            except GONE:
                found = None
            is_exempt = found and self._any_folder and stat.S_ISDIR(found.st_mode)
            if found and (is_exempt or self._listed(path) == path):
                self._statuses[path] = Status(found.st_mode, found.st_uid, found.st_ctime)
            else:
                self._statuses[path] = None
        return self._statuses[path]

    def occupant(self, path: str) -> str:
        """The path of what the disk finds at `path`, in its own spelling, as far as that exists."""
        folder, name = split(path)
        folder = folder and self.occupant(folder)
        return self._listed(join(folder, name)) if self.is_folder(folder) else join(folder, name)

    def _listed(self, path: str) -> str:
        if not path or not has_other_spellings(os.path.join(self.root, path)):
            return path
        folder, name = split(path)
        return join(folder, as_listed(name, self._names_in(folder)))

    def _names_in(self, folder: str) -> set[str]:
        if folder not in self._names:
            self._names[folder] = set(os.listdir(self.root / folder))
        return self._names[folder]

    def is_folder(self, path: str) -> bool:
        return self.folder_permissions(path) is not None

    def is_file(self, path: str) -> bool:
        """Whether anything but a folder is there."""
        return self.status(path) is not None and not self.is_folder(path)

    def folder_permissions(self, path: str) -> int | None:
        status = self.status(path)
        return stat.S_IMODE(status.st_mode) if status and stat.S_ISDIR(status.st_mode) else None

    def children(self, path: str) -> list[str]:
        names = self._names_in(path) if self.is_folder(path) else ()
        return [join(path, name) for name in sorted(names)]


def file_of(oid: str, status: os.stat_result) -> File:
    permissions = 0 if stat.S_ISLNK(status.st_mode) else stat.S_IMODE(status.st_mode)
    return File(git_mode(status.st_mode), oid, permissions)


def vanished(root: Path, then: Meta, now: Meta) -> list[str]:
    """The paths that a snapshot left out and that are gone, so nothing can bring them back.

    Output that a build replaced under another name, as bundlers do, does not count.
    """
    built = {_place_and_ending(path) for path in now.ignored - then.ignored if output_folder(path)}
    return sorted(
        path
        for path in then.left_out() - now.left_out()
        if not (is_noise(path) or then.skipped.get(path) == LEFTOVER)
        and not (path in then.ignored and _place_and_ending(path) in built)
        and path.removesuffix("/") not in then.repositories
        and not _is_there(root / path)
    )


def _place_and_ending(path: str) -> tuple[str, str]:
    return os.path.dirname(path), os.path.splitext(path)[1]


def _is_there(place: Path) -> bool:
    """A restore gives back the spelling of a folder above it, but not that of its own name."""
    return os.path.lexists(place) and is_listed(str(place))


def losses(store: Store, root: Path, before: Snapshot, after: Snapshot) -> dict[str, str]:
    """What `before` left out and was deleted or changed by `after`, with why it was left out.

    What a tool rebuilds is no loss, and neither is what is on disk as it was. A folder that had too
    many files counts once a name in it came or went.
    """
    then, now = read_meta(store, before), read_meta(store, after)
    held = Tree(store, private_files(store, before))
    restamped = {path for path, stamp in then.stamps.items() if now.stamps.get(path) != stamp}
    found = {}
    for path in sorted(restamped | (then.left_out() - now.left_out())):
        reason = then.skipped.get(path, "ignored")
        if reason in (LEFTOVER, "special file") or held.file(path):
            continue
        if path.rstrip("/") in then.repositories or _OLD_GIT.search(path):
            continue
        if reason == "ignored" and then.is_rebuildable(path):
            continue
        stamp, place = then.stamps.get(path), root / path
        if not _is_there(place) or (stamp and size_and_time(place) != stamp):
            found[path] = reason
    return found


def vanished_since(folder: Folder, then: Snapshot, now: Snapshot) -> list[str]:
    """Like `vanished`, with a `.git` of which korg has no copy."""
    old, new = read_meta(folder.store, then), read_meta(folder.store, now)
    git = [".git/"] if UNCOPIED in old.repositories_lost(new).values() else []
    gone = vanished(folder.root, old, new)
    # A nested worktree has snapshots of its own.
    others = set(folder.other_roots() if gone else ())
    return git + [path for path in gone if folder.root / path not in others]
