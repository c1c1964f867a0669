"""The commits of the user's git, and the version of a file in each. It only reads."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from korg.workspace.content import MOST_IN_MEMORY, Content
from korg.workspace.disk import read_optional
from korg.workspace.git.commit_range import (
    LIST_RENAMES,
    ask_sealed,
    listed_changes,
    listed_renames,
    open_blob,
)
from korg.workspace.git.usergit import Repository, reflog_moves
from korg.workspace.objects import BadObject, Reader
from korg.workspace.trees import Change, Move

# Behind so many, the oldest stands for all that came before it, as in a shallow clone.
_MOST_COMMITS = 2000
_NOWHERE = Path("/dev/null")
_LIST = "rev-list", "--date-order", "--ignore-missing", "--format=%P%x00%ct%x00%at %ae %s"


@dataclass(frozen=True, eq=False)
class Commit:
    id: str
    parents: tuple["Commit", ...]
    time: int
    # Its author, their date and its subject, which a rebase or a cherry-pick keeps.
    identity: str
    # Sets of commits are integers. `bit` is this one, and `reach` adds its ancestors.
    bit: int
    reach: int

    @property
    def parent(self) -> "Commit | None":
        return self.parents[0] if self.parents else None


def reach_of(commits: Iterable[Commit]) -> int:
    reach = 0
    for commit in commits:
        reach |= commit.reach
    return reach


class Commits:
    """Asks git as late and as seldom as it can. Paths start at `folder` of the repository."""

    def __init__(self, repository: Repository, folder: str) -> None:
        self.repository, self._prefix = repository, f"{folder}/" if folder else ""
        self.exist = repository.own != _NOWHERE
        self._reader = Reader(repository.common / "objects")
        self._commits: dict[str, Commit] = {}
        self._asked: set[str] = set()
        self._versions: dict[str, dict[Commit, str | None]] = {}
        self._changing: dict[str, list[Commit]] = {}

    def all(self) -> dict[str, Commit]:
        """Those that a ref or a reflog leads to, and those asked for. Parents come first."""
        if not self._asked:
            self._asked.add("")
            self._list("--all", "--reflog")
        return self._commits

    def find(self, ids: Iterable[str | None]) -> list[Commit]:
        """Those of `ids` that git still has, whether or not anything leads to them."""
        known, wanted = self.all(), [each for each in ids if each and each.isalnum()]
        if new := {each for each in wanted if each not in known} - self._asked:
            self._asked |= new
            self._list("--stdin", given="\n".join(new))
        return [known[each] for each in wanted if each in known]

    def one(self, commit_id: str | None) -> Commit | None:
        return next(iter(self.find([commit_id])), None)

    def _list(self, *args: str, given: str = "") -> None:
        limit = f"--max-count={_MOST_COMMITS}"
        listed = ask_sealed(self.repository, *_LIST, limit, *args, given=given) or ""
        known = self._commits
        for row in reversed(re.findall(r"commit (\w+)\n(.*)\0(\d+)\0(.*)", listed)):
            commit_id, parent_ids, time, identity = row
            if commit_id not in known:
                parents = tuple(known[each] for each in parent_ids.split() if each in known)
                bit = 1 << len(known)
                reach = bit | reach_of(parents)
                known[commit_id] = Commit(commit_id, parents, int(time), identity, bit, reach)

    @cached_property
    def logged(self) -> dict[str, bool]:
        """Each commit in the reflog of a worktree's HEAD, and whether it was committed there."""
        common = self.repository.common
        logs = common / "logs/HEAD", *common.glob("worktrees/*/logs/HEAD")
        moves = [Move.parse(each) for log in logs for each in reflog_moves(read_optional(log))]
        return {m.commit: False for m in moves} | {m.commit: True for m in moves if m.is_made}

    @cached_property
    def made_here(self) -> int:
        known = self.all()
        return sum(known[each].bit for each, made in self.logged.items() if made and each in known)

    def merge_base(self, one: Commit | None, other: Commit) -> Commit | None:
        shared = one.reach & other.reach if one else 0
        return list(self._commits.values())[shared.bit_length() - 1] if shared else None

    def version(self, commit: Commit | None, path: str) -> str | None:
        """The id of the blob at `path`."""
        return self._versions_of(path)[commit] if commit else None

    def changing(self, path: str) -> list[Commit]:
        """The commits in which `path` differs from the first parent's, newest first."""
        self._versions_of(path)
        return self._changing[path]

    def _versions_of(self, path: str) -> dict[Commit, str | None]:
        versions = self._versions.setdefault(path, {})
        if len(versions) < len(self.all()) or path not in self._changing:
            new = list(self._commits.values())[len(versions) :]
            given = "\n".join(f"{commit.id}:{self._prefix}{path}" for commit in new)
            check = "cat-file", "--batch-check=%(objecttype) %(objectname)"
            listed = "\n" not in path and ask_sealed(self.repository, *check, given=given)
            versions |= dict.fromkeys(new)
            for commit, row in zip(new, (listed or "").split("\n"), strict=False):
                versions[commit] = row[5:] if row.startswith("blob ") else None
            self._changing[path] = [
                commit
                for commit in reversed(versions)
                if versions[commit] != (commit.parent and versions[commit.parent])
            ]
        return versions

    def content(self, oid: str | None) -> Content:
        """A blob. It is read now, unless it is over `MOST_IN_MEMORY`."""
        if oid is None:
            return Content.of(b"")
        with suppress(BadObject):
            if (found := self._reader.open(oid)[1]).size <= MOST_IN_MEMORY:
                return Content.of(found.whole())
        # Git also reads borrowed objects, those named by SHA-256, and large deltas.
        found = open_blob(self.repository, oid)
        return Content.of(found.whole()) if found.size <= MOST_IN_MEMORY else found

    def changes(self, base: Commit | None, commit: Commit) -> dict[str, Change]:
        """What differs from `base` to `commit`, by path. Without `base`, what it changed."""
        flags = "-r", "-z", "--root", "--no-commit-id", "--no-renames", f"--relative={self._prefix}"
        ends = [each.id for each in (base, commit) if each]
        listed = os.fsencode(ask_sealed(self.repository, "diff-tree", *flags, *ends) or "")
        return {change.path: change for change in listed_changes(listed)}

    def is_sparse(self) -> bool:
        return (self.repository.own / "info/sparse-checkout").exists()

    def name_in(self, parent: Commit, commit: Commit, path: str) -> str:
        """What `parent` calls the file that `commit` has at `path`."""
        if self.version(parent, path):
            return path
        command = *LIST_RENAMES, f"--relative={self._prefix}", parent.id, commit.id
        return listed_renames(ask_sealed(self.repository, *command) or "").get(path, path)

    def path_of(self, commit: Commit, oid: str) -> str | None:
        """Where `commit` has the blob `oid`."""
        tree = f"{commit.id}:{self._prefix}"
        listed = ask_sealed(self.repository, "ls-tree", "-rz", "--full-tree", tree) or ""
        return listed.partition(f" blob {oid}\t")[2].partition("\0")[0] or None


def commits_around(*folders: Path) -> Commits:
    """The commits of the repository that the first of `folders` in one is in. There may be none."""
    for folder in folders:
        if repository := Repository.around(folder):
            return Commits(repository, "/".join(folder.relative_to(repository.top).parts))
    return Commits(Repository(Path("/"), _NOWHERE, _NOWHERE), "")
