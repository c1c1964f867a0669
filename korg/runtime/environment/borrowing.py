"""Copies parts of a project's environment into a worktree, and points them at the worktree."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from korg.history.project import fork_origin, parent_of, project_at
from korg.runtime.environment.files import environment_files
from korg.workspace.objects import Tree

# A path starts after anything but a path character, or in `file://`; it ends likewise.
_PATH_START = r"(?:(?<![\w./-])|(?<=file://)|(?<=\x1b\[\dm)|(?<=\x1b\[\d\dm)|(?<=-[IL]))"
_PATH_END = r"(?![\w-]|\.\w)"


def lender_of(root: Path) -> Path:
    """The project whose environment `root` uses: its own, or for a fork with none, its parent's."""
    project = project_at(root)
    if project is None or not project.ledger.path.exists():
        return root
    with project:
        origin, parent = fork_origin(project), parent_of(project)
        if not (origin and parent and parent.root.is_dir()) or parent.root == root:
            return root
        found, base = environment_files(root), Tree(project.store, origin.base)
        # One that came with the snapshot is a copy, and still points at the parent's code.
        if not all(map(base.listing, (*found.virtualenvs, *found.node_modules))):
            return root
    return lender_of(parent.root) if parent.attached else parent.root


def relocated(text: str, moves: Mapping[Path, Path]) -> str:
    """`text` with each mention of a moved folder replaced."""
    if not moves:
        return text
    return re.sub(_mention(*moves), lambda found: str(moves[Path(found[1])]), text)


def relative(text: str, *folders: Path) -> str:
    """`text` with the paths in `folders` made relative."""
    return re.sub(_mention(*folders) + r"(/(?=\S))?", lambda found: "" if found[2] else ".", text)


def _mention(*folders: Path) -> str:
    longest_first = sorted(map(str, folders), key=len, reverse=True)
    return f"{_PATH_START}({'|'.join(map(re.escape, longest_first))}){_PATH_END}"


def make_room(worktree: Path, path: str) -> bool:
    """Clear `path` for a fresh copy. False if it lies behind a link, or below a file."""
    place = worktree / path
    if place.parent.resolve() != place.parent or any(map(Path.is_file, place.parents)):
        return False
    place.parent.mkdir(parents=True, exist_ok=True)
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    elif os.path.lexists(place):
        place.unlink()
    return True


def borrow(project: Path, path: str, worktree: Path, seen_at: Path) -> None:
    """Copy `path` to the worktree, which commands see at `seen_at`.

    A copy, because through a link a workspace package would resolve to the original, and a
    build would write to it.
    """
    source, copy = project / path, worktree / path
    if not make_room(worktree, path):
        return
    if not source.is_dir():
        if source.exists():
            shutil.copy2(source, copy)
        return
    shutil.copytree(source, copy, symlinks=True, ignore=shutil.ignore_patterns(".cache"))
    for parent, folders, files in os.walk(copy):
        for name in (*folders, *files):
            link = os.path.join(parent, name)
            if os.path.islink(link):
                origin = (source / os.path.relpath(parent, copy)).resolve()
                target = os.path.normpath(origin / os.readlink(link))
                os.unlink(link)
                moves = {project: seen_at, source.resolve(): seen_at / path}
                os.symlink(relocated(target, moves), link)


@contextmanager
def set_aside(worktree: Path, paths: Sequence[str], place: Path) -> Iterator[None]:
    """Moves `paths` out of the worktree for a while, to hide them from a model."""
    paths = [path for path in paths if _is_in(worktree, path)]
    for number, path in enumerate(paths):
        shutil.move(worktree / path, place / str(number))
    try:
        yield
    finally:
        for number, path in enumerate(paths):
            if make_room(worktree, path):
                shutil.move(place / str(number), worktree / path)


def _is_in(worktree: Path, path: str) -> bool:
    """A command may have deleted the path, or put a link in place of its folder."""
    place = worktree / path
    return os.path.lexists(place) and place.parent.resolve() == place.parent
