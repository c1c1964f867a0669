"""Finds the git refs that moved between two snapshots, and commands that would move them back."""

import shlex
from dataclasses import dataclass

from korg.workspace.git.copies import GitCopies
from korg.workspace.objects import Store
from korg.workspace.trees import Refs, Snapshot, read_meta

_BRANCH = "refs/heads/"


@dataclass(frozen=True)
class MovedRef:
    """A ref that moved, or vanished if `now` is None."""

    name: str
    then: str
    now: str | None
    command: str


def moved_refs(store: Store, then: Snapshot, now: Snapshot) -> list[MovedRef]:
    """Where the repository of `then` was lost since, its refs are those that it comes back with."""
    target, present = read_meta(store, then), read_meta(store, now)
    old, new = target.refs, present.refs
    if lost := target.repositories_lost(present).get(".git"):
        new = copy.refs() if (copy := GitCopies(store).read(lost)) else Refs()
    if old.head is None or new.head is None:
        return []
    moved = [
        MovedRef(name, commit, new.branches.get(name), _branch_command(name, commit, new))
        for name, commit in sorted(old.branches.items())
        if new.branches.get(name) != commit
    ]
    if old.head != new.head:
        names = old.head.removeprefix(_BRANCH), new.head.removeprefix(_BRANCH)
        moved.append(MovedRef("HEAD", *names, _head_command(old.head)))
    return moved + [
        MovedRef(f"stash@{{{number}}}", commit, None, _git("stash", "store", commit))
        for number, commit in reversed(list(enumerate(old.stash)))
        if commit not in new.stash
    ]


def _branch_command(name: str, commit: str, now: Refs) -> str:
    """A command to move a branch back. It touches no file, and the reflog keeps what it leaves."""
    if now.head == _BRANCH + name:
        return _git("reset", "--soft", commit)
    return _git("branch", *["--force"] * (name in now.branches), "--", name, commit)


def _head_command(head: str) -> str:
    """A command to move HEAD back. Unlike `git switch`, it leaves the restored files alone."""
    if head.startswith("refs/"):
        return _git("symbolic-ref", "HEAD", head)
    return _git("update-ref", "--no-deref", "--", "HEAD", head)


def _git(*args: str) -> str:
    return shlex.join(["git", *args])
