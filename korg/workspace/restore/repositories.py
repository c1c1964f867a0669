"""Brings a deleted `.git` back from korg's copy of it. No `.git` that holds anything is changed."""

import os
import shlex
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from korg.durable import sync_folder, syncing
from korg.errors import KorgError
from korg.text import one_line
from korg.workspace.disk import open_below
from korg.workspace.git import (
    GIT_NAME,
    IMMUTABLE,
    CopiedFile,
    GitCopies,
    GitCopy,
    Repository,
    alternates_in,
    copy_file,
    held_objects,
    place_in,
    remove_all,
)
from korg.workspace.objects import SnapshotBudget
from korg.workspace.paths import parents, split
from korg.workspace.scan import Folder
from korg.workspace.trees import UNCOPIED, Meta


@dataclass(frozen=True)
class LostRepository:
    """A `.git` that was deleted, gutted or replaced, and what a restore does about it."""

    path: str
    copy: str
    # Where it comes back, which is `path` or beside it. None if it does not.
    place: str | None = None
    # Why it does not come back, or not all of it.
    problem: str | None = None

    def named(self, kind: str) -> str:
        """The path beside it for the "old" repository, the "new" one, or a "tmp" one."""
        return f"{self.path}.{kind}-{self.copy[:8]}"

    def swap_command(self, root: Path) -> str:
        path, old, new = (
            shlex.quote(f"./{p}") for p in (self.path, *map(self.named, ("old", "new")))
        )
        hide = f" && echo '*' > {new}/.gitignore" if (root / self.path).is_dir() else ""
        return f"cd {shlex.quote(str(root))} && mv {path} {new} && mv {old} {path}{hide}"


def plan_repositories(folder: Folder, present: Meta, target: Meta) -> list[LostRepository]:
    """The repositories of `target` that are not there any more. A restore never deletes one."""
    if not folder.restorable:
        return []
    wanted = target.repositories
    if target.refs.head and not wanted:
        wanted = _unnamed(folder, present, target)
    others = folder.worktrees()
    lost = {
        path: name
        for path, name in sorted(wanted.items())
        if present.repositories.get(path) != name
        and split(path)[1] == ".git"
        and others.isdisjoint(parents(path))
        and not (path == ".git" and _is_unlisted(folder, name))
    }
    return [_plan(folder, LostRepository(*each), ".git" in lost) for each in lost.items()]


def _is_unlisted(folder: Folder, name: str) -> bool:
    """Whether the copy is the `.git` file of a worktree that git has removed, which is no use."""
    copy = folder.git_copies().read(name)
    needed = _needed(folder.root / ".git", copy) if copy else []
    return any(path.parent.name == "worktrees" and not path.exists() for path in needed)


def _unnamed(folder: Folder, present: Meta, target: Meta) -> dict[str, str]:
    """For a snapshot of an earlier korg, which names no copy: the first that was made since."""
    first = next(iter(folder.git_copies().names_at(".git")), UNCOPIED)
    if first not in (UNCOPIED, present.repositories.get(".git")):
        return {".git": first}
    tips, now = target.refs.branches.values(), Repository.around(folder.root)
    return (
        {}
        if now and (not tips or held_objects(now.common / "objects", tips))
        else {".git": UNCOPIED}
    )


def _plan(folder: Folder, lost: LostRepository, with_top: bool) -> LostRepository:
    """`with_top` says that the project's own `.git` comes back too, with its submodules."""

    def is_gone(path: Path) -> bool:
        in_git = path.is_relative_to(folder.root / ".git")
        return not (path.exists() or (with_top if in_git else path.is_relative_to(folder.root)))

    copies, git = folder.git_copies(), folder.root / lost.path
    copy = copies.read(lost.copy)
    if copy is None or not all(_is_intact(copies, file) for file in copy.raw_files.values()):
        problem = "korg's copy of it is damaged" if copy else "korg has no copy of it"
        return LostRepository(lost.path, lost.copy, problem=problem)
    is_free = not os.path.lexists(git)
    if stat.S_ISDIR(copy.raw_files[b""].mode) and not git.is_symlink():
        with suppress(OSError):
            is_free = is_free or not os.listdir(git)
    place = lost.path if is_free else lost.named("old")
    if not is_free and os.path.lexists(folder.root / place):
        # An earlier restore has put it there.
        return lost
    if copies.is_behind(lost.copy):
        return LostRepository(lost.path, lost.copy, place, "korg's copy lacks its latest changes")
    gone = filter(is_gone, _needed(git, copy))
    needs = next((f"it needs {path}, which is gone" for path in gone), None)
    return LostRepository(lost.path, lost.copy, place, needs)


def _is_intact(copies: GitCopies, file: CopiedFile) -> bool:
    with suppress(OSError):
        return not file.shared or (copies.shared / file.shared).stat().st_size == file.size
    return False


def _needed(git: Path, copy: GitCopy) -> list[Path]:
    """The folders elsewhere that it points to, or borrows objects from."""
    if alternates := copy.raw_files.get(b"objects/info/alternates"):
        return alternates_in(git / "objects", alternates.data)
    pointer = copy.raw_files[b""].data.removeprefix(b"gitdir:").strip()
    return alternates_in(git.parent, pointer)


def restore_repository(folder: Folder, lost: LostRepository) -> None:
    """Builds it aside, syncs it and renames it, so it is there whole or not at all."""
    copies = folder.git_copies()
    if not (lost.place and (copy := copies.read(lost.copy))):
        return
    place, temp = folder.root / lost.place, folder.root / lost.named("tmp")
    try:
        if place.parent.resolve() != place.parent:
            raise NotADirectoryError(0, "a link is in the way")
        place.parent.mkdir(parents=True, exist_ok=True)
        try:
            files = copy.files()
            if lost.place != lost.path and stat.S_ISDIR(files[""].mode):
                # Otherwise `git add -A` would commit the old repository to the new one.
                files[".gitignore"] = CopiedFile(stat.S_IFREG | 0o644, data=b"*\n")
            with syncing() as sync:
                _build(copies, files, temp, sync)
            # Neither call replaces anything but an empty folder.
            if stat.S_ISDIR(files[""].mode):
                os.rename(temp, place)
            else:
                os.link(temp, place, follow_symlinks=False)
            sync_folder(place.parent)
        finally:
            remove_all(temp)
    except OSError as error:
        raise KorgError(
            f"Cannot restore {one_line(lost.place)}: {error.strerror}.",
            "korg still has its copy, so mend that and run the command again.",
        ) from error


def discard_unfinished_repositories(folder: Folder) -> None:
    """Removes what a restore that was killed had built so far."""
    for path in folder.git_copies().paths() if folder.restorable else ():
        for temp in (folder.root / path).parent.glob(".git.tmp-*"):
            if GIT_NAME.fullmatch(os.fsencode(temp.name)):
                remove_all(temp)


def _build(
    copies: GitCopies, files: dict[str, CopiedFile], git: Path, sync: Callable[[int], None]
) -> None:
    owner = git.parent.stat()
    for path, file in files.items():
        target = Path(place_in(git, path))
        if stat.S_ISDIR(file.mode):
            target.mkdir(0o700)
        elif stat.S_ISLNK(file.mode):
            os.symlink(file.data, target)
        elif IMMUTABLE.search(path) and _shares(copies.shared / file.shared, target, file):
            continue
        else:
            _write(copies, file, target, sync)
        # Under sudo, what is restored must not become root's.
        with suppress(OSError):
            os.lchown(target, owner.st_uid, owner.st_gid)
    for path, file in reversed(files.items()):
        if stat.S_ISDIR(file.mode):
            with open_below(Path(place_in(git, path)), "") as fd:
                os.fchmod(fd, stat.S_IMODE(file.mode))
                sync(fd)


def _shares(source: Path, target: Path, file: CopiedFile) -> bool:
    """Links an object back. One that korg had to copy has korg's permissions, and is copied."""
    with suppress(OSError):
        if source.stat().st_mode == file.mode:
            os.link(source, target)
            return True
    return False


def _write(copies: GitCopies, file: CopiedFile, target: Path, sync: Callable[[int], None]) -> None:
    if file.shared:
        copy_file(copies.shared / file.shared, target, SnapshotBudget(), sync)
    with open(target, "ab") as new:
        new.write(file.data)
        new.flush()
        os.fchmod(new.fileno(), stat.S_IMODE(file.mode))
        if file.modified:
            os.utime(new.fileno(), ns=(file.modified, file.modified))
        sync(new.fileno())
