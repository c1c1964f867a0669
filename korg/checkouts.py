"""Finds the checkouts of a git repository, the main one and its linked worktrees, from git's files.

Every hook asks, so this runs no git and imports little.
"""

import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from korg.spelling import real_path

# The key of the checkout that holds the repository itself.
MAIN = "main"


class Checkout(NamedTuple):
    top: Path
    # The git folder that all checkouts of the repository share.
    common: Path
    # It stays the same when the checkout is moved, and a later worktree of that name has another.
    key: str


def checkout_at(top: Path) -> Checkout | None:
    own = git_folder_of(top)
    if not os.path.isfile(f"{own}/HEAD"):
        return None
    common = real_path(os.path.join(own, _line(f"{own}/commondir")))
    return Checkout(top, common, _key(own))


def is_sole_checkout(top: Path) -> bool:
    """Whether `top` plainly holds a repository that has no linked worktree. This is quick."""
    git = f"{top}/.git"
    has_more = any(os.access(f"{git}/{name}", os.F_OK) for name in ("worktrees", "commondir"))
    return not has_more and os.path.isfile(f"{git}/HEAD") and not os.path.islink(git)


def git_folder_of(top: Path) -> str:
    """Where the checkout at `top` has its HEAD and index, if there is one."""
    own = f"{top}/.git"
    if (pointer := _line(own)).startswith("gitdir:"):
        own = os.path.join(top, pointer.removeprefix("gitdir:").strip())
        if not os.path.isdir(own):
            return _moved_along(top, Path(own)) or own
    return own


def _moved_along(top: Path, own: Path) -> str | None:
    """The git folder of a worktree that was moved together with its repository.

    Both point to the old paths until `git worktree repair`, and lie as they did to each other.
    """
    for above in top.parents:
        for old in own.parents[2:]:
            found = above / own.relative_to(old)
            if _line(f"{found}/gitdir") == str(old / top.relative_to(above) / ".git"):
                return str(found)
    return None


def checkout_around(folder: Path) -> Checkout | None:
    return next(filter(None, map(checkout_at, (folder, *folder.parents))), None)


def checkouts_of(common: Path) -> dict[str, Path]:
    """The top of each checkout that git lists, by its key. It may have been deleted or moved."""
    found = {MAIN: common.parent} if common.name == ".git" else {}
    with suppress(OSError):
        for name in os.listdir(f"{common}/worktrees"):
            own = f"{common}/worktrees/{name}"
            if (pointer := _line(f"{own}/gitdir")) and (key := _key(own)) != MAIN:
                found[key] = real_path(os.path.join(own, os.path.dirname(pointer)))
    return found


def in_main_checkout(folder: Path) -> Path | None:
    """For a folder of a linked worktree, the same folder in the main checkout."""
    here = None if is_sole_checkout(folder) else checkout_around(folder)
    if here is None or here.key == MAIN or here.common.name != ".git":
        return None
    return here.common.parent / folder.relative_to(here.top)


def innermost(roots: Container[Path], path: Path) -> Path | None:
    """The one of `roots` that `path` belongs to, where they may lie in one another."""
    return next((folder for folder in (path, *path.parents) if folder in roots), None)


def _key(own: str) -> str:
    # Git writes this file once, when it adds the worktree.
    with suppress(OSError):
        return f"{os.path.basename(own)} {os.stat(f'{own}/commondir').st_mtime_ns}"
    return MAIN


def _line(path: str) -> str:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return os.fsdecode(file.read(1 << 13).partition(b"\0")[0]).strip()
    return ""
