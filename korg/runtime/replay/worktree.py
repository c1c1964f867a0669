"""Compares a scratch worktree with the snapshots that were recorded for one worker."""

import os

from korg.runtime.environment.files import LITTER
from korg.runtime.leader.worktrees import put_tree
from korg.runtime.replay.recorded import RecordedRun
from korg.workspace.ignore import Include
from korg.workspace.objects.store import Tree
from korg.workspace.paths import covers
from korg.workspace.trees.diff import changes
from korg.workspace.trees.meta import read_meta
from korg.workspace.trees.snapshot import Change, Snapshot
from korg.workspace.worktrees import Worktree

_LITTER = Include(LITTER)


class ReplayWorktree:
    def __init__(self, run: RecordedRun, folder: Worktree, tree: str, in_place: bool) -> None:
        self.folder = folder
        # The recorded tree that the folder stands for.
        self.tree = tree
        self._run, self._store, self._in_place = run, run.store, in_place

    def adopt(self, recorded: Snapshot) -> bool:
        """Give the folder the recorded files. Says whether that changed any."""
        tree = self._comparable(recorded)
        if tree == self.tree:
            return False
        put_tree(self.folder, tree)
        self.tree = tree
        return True

    def compare(self, recorded: Snapshot) -> list[Change]:
        """How the folder differs. A path that one side did not look at cannot differ."""
        with self._run.project.lock.held():
            replayed = self.folder.snapshot()
        self.tree = self._comparable(recorded)
        unseen = {"added": self._unseen(recorded), "deleted": self._unseen(replayed)}
        return [
            change
            for change in changes(self._store, self.tree, replayed.tree)
            if not covers(unseen.get(change.status, ()), change.path)
            and not self._is_litter(change.path)
        ]

    def _is_litter(self, path: str) -> bool:
        """Whether a check left it. The project's snapshots hold such files; a worktree's don't."""
        return (
            self._in_place
            and _LITTER.takes(os.fsencode(path))
            and not Tree(self._store, self._run.base).file(path)
        )

    def _comparable(self, recorded: Snapshot) -> str:
        return self._run.without_environment(recorded.tree) if self._in_place else recorded.tree

    def _unseen(self, snapshot: Snapshot) -> set[str]:
        meta = read_meta(self._store, snapshot)
        return {*meta.ignored, *meta.skipped}
