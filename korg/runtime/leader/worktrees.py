"""Where a run's worktrees are, and what is left out of their snapshots."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from korg.history.project.presence import is_running
from korg.history.project.projects import Project
from korg.runtime.commands.environment import LITTER, borrowed_paths
from korg.runtime.commands.lending import lender_of
from korg.workspace.git.checkout import remove_all
from korg.workspace.worktrees import Worktree, Worktrees


class RunWorktrees:
    """Use it while `session` is present, or another run takes it for a dead one's."""

    def __init__(self, project: Project, session: str) -> None:
        self._project = project
        self.path = project.path / "worktrees" / session
        self._worktrees = Worktrees(self.path, project.store)

    def sweep(self) -> list[str]:
        """Remove what dead runs left, and name them. Each step made there is in a snapshot."""
        stale = [path for path in self.path.parent.glob("*") if self._is_stale(path)]
        for path in stale:
            remove_all(path)
        return sorted(path.name for path in stale)

    @contextmanager
    def worktree(self, name: str, tree: str) -> Iterator[Worktree]:
        folder = self._worktrees.add(name, tree, self._project.root)
        try:
            folder.ignore(self._unwatched)
            yield folder
        finally:
            self._worktrees.remove(name)

    def close(self) -> None:
        self._worktrees.close()

    def _is_stale(self, path: Path) -> bool:
        return path == self.path or not is_running(self._project, path.name)

    @cached_property
    def _unwatched(self) -> list[str]:
        return unwatched(self._project.root)


def unwatched(root: Path) -> list[str]:
    """Ignore patterns for what commands leave in a worktree of `root`, and for what it borrows."""
    borrowed = {path for place in {root, lender_of(root)} for path in borrowed_paths(place)}
    escaped = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in sorted(borrowed))
    return [*LITTER, *(f"/{path}" for path in escaped)]
