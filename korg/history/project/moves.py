"""Has a history follow its folder when that was moved or renamed. A copy is not a move.

On one file system a folder keeps its identity. Across two, a move is a copy whose original is
surely deleted. Whenever there is doubt, the history stays where it is.
"""

import fcntl
import json
import os
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from korg.checkouts import in_main_checkout
from korg.durable import replace_file
from korg.errors import KorgError
from korg.history.project.projects import MOVED, Project, attached_projects
from korg.spelling import as_on_disk, folded, real_path

_IDENTITY = "folder.json"
_FS_IOC_GETVERSION = 0x80087601
# Any other error of the disk must stop the caller, which would else begin a second history.
_NO_SIGN = FileNotFoundError, NotADirectoryError, PermissionError


class Identity(NamedTuple):
    """What tells a folder from others. A field that is not known is 0."""

    device: int
    inode: int
    # Inodes are used again, and this differs each time.
    birth: int
    parent_inode: int
    # When `.git` was made, and a checksum of how. A copy keeps these, and a clone does not.
    git_made: int
    git_began: int


def note_folder(store: Path) -> None:
    """Remembers the identity of the store's folder, by which it is known after a move."""
    with suppress(OSError, KorgError):
        project = Project(store)
        if not project.pulled and not project.root.is_symlink():
            now, known = _identity(project.root), _known(project)
            # A folder that something made again in the old place is not the project.
            if now != known and not (known and _is_vacated(project.root, known)):
                replace_file(store / _IDENTITY, json.dumps(now).encode())


def follow_move(here: Path, home: Path | None = None, *, closely: bool = True) -> None:
    """Attaches the history of a project that has moved to `here` or to a folder above it.

    Unless it looks `closely`, it reads no history for a folder that only its files could tell.
    """
    projects = attached_projects(home)
    if here in projects:
        return
    # A linked worktree may lie beside the folder that the history names.
    main = in_main_checkout(here) or here
    if _respell(projects, here, main):
        projects = attached_projects(home)
    known = [(each, was) for each in projects.values() if (was := _known(each))]
    if not known:
        return
    for folder in dict.fromkeys((here, *here.parents, main, *main.parents)):
        if folder in projects:
            break
        moved = []
        with suppress(*_NO_SIGN, KorgError):
            inode, made = folder.stat().st_ino, _git_made(folder)
            moved = [
                project
                for project, was in known
                if (closely or inode == was.inode or (made and made == was.git_made))
                and _has_moved(project, was, folder)
            ]
        if len(moved) == 1:
            with suppress(KorgError):
                _attach(moved[0], folder)
                _bring_along(known, moved[0].root, folder)
                return


def _respell(projects: dict[Path, Project], *folders: Path) -> bool:
    """Gives a history at or above `folders` its folder's name as the disk spells it now."""
    inside = [folded(f"{folder}/") for folder in folders]
    found = False
    for root, project in projects.items():
        above = any(each.startswith(folded(f"{root}/")) for each in inside)
        if above and (listed := Path(as_on_disk(root))) not in projects:
            with suppress(OSError, KorgError):
                from korg.history.project.stores import attach_store

                attach_store(project.path, listed)
                found = True
    return found


def _attach(project: Project, root: Path) -> None:
    replace_file(project.path / MOVED, os.fsencode(project.root))
    from korg.history.project.stores import attach_store

    attach_store(project.path, root)


def _bring_along(known: list[tuple[Project, Identity]], old: Path, new: Path) -> None:
    """Follows the forks and other projects that were in the same moved folder."""
    for before, after in zip((old, *old.parents), (new, *new.parents), strict=False):
        for project, was in known:
            if project.root != old and project.root.is_relative_to(before):
                with suppress(OSError, KorgError):
                    root = after / project.root.relative_to(before)
                    if _has_moved(project, was, root):
                        _attach(project, root)


def _has_moved(project: Project, was: Identity, folder: Path) -> bool:
    old = project.root
    if not _is_vacated(old, was):
        return False
    now = _identity(folder)
    if real_path(old) == folder or _is_same(was, now):
        return True
    # Git says where a linked worktree went, and its files are much like those of the others.
    if os.path.isfile(folder / ".git"):
        return False
    same_git = bool(was.git_made) and was.git_made == now.git_made
    if not (same_git or (was.git_began == now.git_began and (was.git_began or not was.git_made))):
        return False
    same_inode = was[:3] == now[:3]
    if not (same_inode or _was_deleted(old, was, now)):
        return False
    from korg.history.project.succession import is_continued_in

    # One history that cannot be read must not stop the search.
    with suppress(KorgError), project:
        return is_continued_in(project, folder, has_its_git=same_git or bool(was.git_began))
    return False


def _is_same(was: Identity, now: Identity) -> bool:
    # A disk can have another device number each time that it is mounted.
    by_git = was.git_made and (was.inode, was.git_made) == (now.inode, now.git_made)
    return bool(was.birth == now.birth and (by_git or (was.birth and was[:2] == now[:2])))


def _is_vacated(root: Path, was: Identity) -> bool:
    """Whether the project has left `root`. A link, or a folder that a tool made again, may stay."""
    try:
        if real_path(root) != root:
            return True
        if root.stat().st_ino == was.inode or os.path.lexists(root / ".git"):
            return False
        return all(name.startswith(".") for name in os.listdir(root))
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)


def _was_deleted(root: Path, was: Identity, now: Identity) -> bool:
    """Whether the original is gone from a disk that is still there, and was not just renamed."""
    above = next(folder for folder in (root, *root.parents) if folder.exists())
    status = above.stat()
    if above == root or status.st_dev != was.device:
        return False
    if now.device == was.device and (above, status.st_ino) != (root.parent, was.parent_inode):
        return False
    below = root.relative_to(above).parts[1:]
    for name in os.listdir(above):
        with suppress(OSError):
            other = above.joinpath(name, *below)
            if other.stat().st_ino == was.inode and _identity(other)[:3] == was[:3]:
                return False
    return True


def _known(project: Project) -> Identity | None:
    with suppress(*_NO_SIGN, ValueError, TypeError), open(f"{project.path}/{_IDENTITY}") as file:
        return Identity(*json.load(file))
    return None


def _identity(folder: Path) -> Identity:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        status = os.fstat(fd)
        birth, began = int(1e6 * getattr(status, "st_birthtime", 0)), 0
        if sys.platform == "linux":
            with suppress(OSError):
                birth = int.from_bytes(fcntl.ioctl(fd, _FS_IOC_GETVERSION, bytes(8)))
    finally:
        os.close(fd)
    if os.path.isfile(reflog := folder / ".git/logs/HEAD"):
        with open(reflog, "rb") as file:
            began = zlib.crc32(file.readline(4096))
    parent = folder.parent.stat().st_ino
    return Identity(status.st_dev, status.st_ino, birth, parent, _git_made(folder), began)


def _git_made(folder: Path) -> int:
    try:
        return os.stat(f"{folder}/.git/description").st_mtime_ns
    except OSError:
        return 0
