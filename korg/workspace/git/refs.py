"""Finds the git refs that moved between two snapshots, and commands that would move them back."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from korg.workspace.git.commit_range import ask_sealed
from korg.workspace.git.copies import GitCopies
from korg.workspace.git.usergit import Repository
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
    # The commits that no ref leads to, newest first. `command` is empty if git has deleted them.
    lost: tuple[str, ...] = ()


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


def lost_commits(
    store: Store, root: Path, steps: Iterable[tuple[Snapshot, Snapshot]]
) -> list[MovedRef]:
    """The refs from which the steps took commits that no ref leads to at present.

    Each step is its snapshots before and after. No command makes another commit unreachable.
    """
    if not (repository := Repository.around(root)):
        return []
    now, found = repository.refs(), list[MovedRef]()
    for before, after in steps:
        if before.meta == after.meta:
            continue
        old, new = read_meta(store, before), read_meta(store, after)
        if not new.refs.head or ".git" in old.repositories_lost(new):
            continue
        left = {oid for _, _, oid in _tips(new.refs)}
        for kind, name, oid in _tips(old.refs):
            if oid in left or any(ref.name == name and oid in ref.lost for ref in found):
                continue
            lost, command = _unreachable(repository, oid, {*left, *now.stash}), ""
            present = {"branch": now.branches, "tag": now.tags}.get(kind, {}).get(name)
            if lost is None:
                lost = (oid,)
            elif not lost:
                continue
            elif kind == "stash":
                lost, command = (oid,), _git("stash", "store", oid)
            elif kind == "HEAD" or not _is_free(repository, name, oid, present, found):
                command = _git("branch", f"rescued-{lost[0][:7]}", lost[0])
            elif kind == "tag":
                command = _git("tag", *["--force"] * bool(present), "--", name, oid)
            else:
                command = _branch_command(name, oid, now)
            found.append(MovedRef(name, oid, present, command, lost))
    return found


def _tips(refs: Refs) -> Iterator[tuple[str, str, str]]:
    """The kind, name and object of each ref that keeps commits."""
    yield from (("branch", *each) for each in sorted(refs.branches.items()))
    yield from (("tag", *each) for each in sorted(refs.tags.items()))
    for number, commit in reversed(list(enumerate(refs.stash))):
        yield "stash", f"stash@{{{number}}}", commit
    if refs.head and refs.head.isalnum():
        yield "HEAD", "HEAD", refs.head


def _unreachable(repository: Repository, oid: str, others: set[str]) -> tuple[str, ...] | None:
    """The commits behind `oid` that no ref and none of `others` leads to. None if it is gone."""
    if ask_sealed(repository, "cat-file", "--batch-check", given=oid) == f"{oid} missing":
        return None
    given = "\n".join([oid, *(f"^{other}" for other in others)])
    walk = "rev-list", "--topo-order", "--ignore-missing", "--stdin", "--not", "--all"
    return tuple((ask_sealed(repository, *walk, given=given) or "").split())


def _is_free(
    repository: Repository, name: str, oid: str, present: str | None, found: list[MovedRef]
) -> bool:
    """Whether the ref can go back to `oid` and keep all that it has, or gets from `found`."""
    if any(ref.name == name for ref in found):
        return False
    return not present or ask_sealed(repository, "rev-list", "-1", present, f"^{oid}") == ""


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
