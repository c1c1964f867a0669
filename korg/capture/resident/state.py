"""What a resident keeps between hooks: the open ledger and the watched folder."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from korg.capture.resident.installation import stamp
from korg.history.project import Project
from korg.history.record import scan_cache
from korg.ledger.keys import key_path
from korg.settings import SnapshotSettings
from korg.workspace.scan import WatchedFolder

# These say which git runs, and which of the user's ignore rules it finds.
_GIT_VARIABLES = ("PATH", "HOME", "XDG_CONFIG_HOME")
_SYNCS_AT_ONCE = 8


class ResidentState:
    def __init__(self) -> None:
        self.folder: WatchedFolder | None = None
        self._project: Project | None = None
        self._basis: object = None
        self._threads = ThreadPoolExecutor(_SYNCS_AT_ONCE)
        self._git_variables: list[str | None] = []

    def project(self, found: Project) -> Project:
        """The open project, or else `found` if its root, format, key or ledger file has changed."""
        basis = _basis(found)
        if self._project is None or basis != self._basis:
            self.drop()
            self._project, self._basis = found, basis
            found.store.syncing = self._threads.map
        return self._project

    def watched(self, project: Project, settings: SnapshotSettings) -> WatchedFolder | None:
        """The watched folder, or None while the user has no inotify instance left."""
        if self.folder and self.folder.settings != settings:
            self._drop_folder()
        if self.folder is None:
            try:
                self.folder = WatchedFolder(
                    project.root, project.store, settings, scan_cache(project), restorable=True
                )
            except OSError:
                return None
        if (variables := [*map(os.environ.get, _GIT_VARIABLES)]) != self._git_variables:
            self._git_variables = variables
            self.folder.rescan()
        return self.folder

    def rest(self) -> None:
        """Does the work that no hook should wait for. Call it after a reply."""
        if self._project:
            self._project.store.release()
            # Any question brings the ledger's index up to date.
            self._project.ledger.progress()

    def drop(self) -> None:
        project, self._project = self._project, None
        self._drop_folder()
        if project:
            project.__exit__()

    def _drop_folder(self) -> None:
        folder, self.folder = self.folder, None
        if folder:
            folder.close()


def _basis(project: Project) -> object:
    ledger = None
    with suppress(OSError):
        ledger = os.stat(project.path / "ledger.jsonl").st_ino
    return project.root, project.format_version, stamp(key_path(project.home)), ledger
