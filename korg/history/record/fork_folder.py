"""Scans a fork's folder with the tracked files and ignore rules of its parent."""

import os
from functools import cached_property, partial
from pathlib import Path

from korg.history.project import Project, base_of, parent_of
from korg.history.read import recorded_snapshot
from korg.settings import SnapshotSettings
from korg.workspace.ignore import IgnoreRules
from korg.workspace.scan import Folder, Surroundings, surroundings_of


class ForkFolder(Folder):
    """A fork's folder: the files that it began with count as tracked, under its parent's rules.

    Otherwise a tracked file that a rule matches would look deleted, and a file that only
    `.git/info/exclude` hides would look like work.
    """

    def __init__(self, fork: Project, settings: SnapshotSettings, cache: Path) -> None:
        super().__init__(fork.root, fork.store, settings, cache, restorable=True)
        self._fork = fork
        self.keep_private(partial(recorded_snapshot, fork.ledger))

    def surroundings(self) -> Surroundings:
        own = super().surroundings()
        rules = own.rules if os.path.lexists(self.root / ".git") else self._inherited_rules
        return Surroundings(rules, own.repository, own.tracked.plus(self._given))

    @cached_property
    def _given(self) -> list[bytes]:
        return sorted(map(os.fsencode, self.store.paths(base_of(self._fork))))

    @cached_property
    def _inherited_rules(self) -> IgnoreRules:
        eldest = self._fork
        while parent := parent_of(eldest):
            eldest = parent
        return surroundings_of(eldest.root).rules
