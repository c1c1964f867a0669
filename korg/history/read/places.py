"""Tells which worktree and git branch an event was in."""

import os
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from korg.errors import KorgError
from korg.history.project import Project
from korg.history.read.states import snapshot_of
from korg.ledger.events import Event
from korg.text import one_line


class Place(NamedTuple):
    # The folder's path, unless it is the project's first folder.
    worktree: str | None = None
    # A branch's name, or the start of the commit of a detached HEAD.
    git_branch: str | None = None

    def __str__(self) -> str:
        return self.in_words(os.path.basename(self.worktree or ""))

    def in_words(self, name: str | None) -> str:
        """Words for it, with `name` for the worktree."""
        words = (name and f"in worktree {name}", self.git_branch and f"on {self.git_branch}")
        return one_line(" ".join(filter(None, words)))

    def label(self) -> str:
        """The fewest words for it, with a name that worktree and branch share said once."""
        name = os.path.basename(self.worktree or "")
        branch = f"on {self.git_branch}" if self.git_branch not in (None, name) else None
        return one_line(" ".join(filter(None, (name, branch))))

    def fields(self) -> dict[str, str]:
        """The keys of `--json` that have a value."""
        return {key: value for key, value in self._asdict().items() if value}


class Places:
    """The places of one listing's events. With one folder on one branch, each is empty."""

    def __init__(self, project: Project) -> None:
        self._project, self._ledger = project, project.ledger
        self._is_varied = False
        self._branches: dict[str, str | None] = {}

    def of(self, event: Event) -> Place:
        if event.seq == 1 or event.imported:
            return Place()
        folder = self._ledger.folder_of(event)
        is_holder = event.has_snapshot and not event.speculative
        holder = event if is_holder else self._ledger.last(snapshot_of=folder, through=event.seq)
        branch = self._branch(holder)
        if folder != self._ledger.id:
            # A pulled history does not say where its worktrees were.
            return Place(self._roots.get(folder, folder[:8]), branch)
        # Once a listing has named another branch, it also says when the work went back.
        self._is_varied = (
            self._is_varied or len(self._roots) > 1 or bool(self._ends - {branch} and branch)
        )
        return Place(None, branch if self._is_varied or len(self._ends) > 1 else None)

    @cached_property
    def _roots(self) -> dict[str, str]:
        return {name: each.root for name, each in self._project.folder_list().folders.items()}

    @cached_property
    def _ends(self) -> set[str]:
        """The branches that the first folder began on and is on."""
        ledger = self._ledger
        ends = next(ledger.find(snapshot_of=ledger.id), None), ledger.last(snapshot_of=ledger.id)
        return set(filter(None, map(self._branch, ends)))

    def _branch(self, holder: Event | None) -> str | None:
        from korg.workspace.trees import head_of

        # gc may have dropped the snapshot.
        with suppress(KorgError):
            if holder and (snapshot := snapshot_of(holder)).meta not in self._branches:
                self._branches[snapshot.meta] = None
                if head := head_of(self._project.store, snapshot):
                    name = head.removeprefix("refs/heads/")
                    self._branches[snapshot.meta] = head[:7] if name == head else name
            return self._branches[snapshot.meta] if holder else None
        return None
