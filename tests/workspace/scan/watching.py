"""A watched folder, and the scan that it must agree with."""

import os

from korg.workspace.objects.store import Store
from korg.workspace.scan.folder import Folder
from korg.workspace.scan.watched import WatchedFolder
from korg.workspace.trees.meta import read_meta
from tests.workspace.support import files_of


class Watched(WatchedFolder):
    """Notes the folders that each snapshot lists, and whether it was a full scan."""

    def snapshot(self, progress=None, budget=None):
        self.listed, last = [], self._last_scan
        snapshot = super().snapshot(progress, budget)
        self.full = self._last_scan is not last
        return snapshot

    def _entering(self, path):
        self.listed.append(os.fsdecode(path))
        super()._entering(path)


def check(watched):
    """The watcher's snapshot is that of a scan with no cache."""
    snapshot, store = watched.snapshot(), Store(watched.store.path)
    files_of(store, snapshot.tree)  # Before the other scan can store what is missing.
    expected = Folder(watched.root, store, watched.settings, restorable=True).snapshot()
    assert files_of(store, snapshot.tree) == files_of(store, expected.tree)
    assert read_meta(store, snapshot) == read_meta(store, expected)
    assert snapshot == expected
    return snapshot
