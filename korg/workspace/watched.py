"""A folder whose changes inotify reports, so that a snapshot looks only at those. Linux only."""

from pathlib import Path

from inotify_simple import INotify

from korg.settings import SnapshotSettings
from korg.workspace.folder import Folder
from korg.workspace.store import Store


class WatchedFolder(Folder):
    def __init__(
        self,
        root: Path,
        store: Store,
        settings: SnapshotSettings,
        cache: Path | None = None,
        *,
        restorable: bool = False,
    ) -> None:
        """Raises OSError if the user has no inotify instance left."""
        super().__init__(root, store, settings, cache, restorable=restorable)
        self._inotify = INotify()

    def rescan(self) -> None:
        """Make the next snapshot a full scan."""

    def fileno(self) -> int:
        """Readable when `drain` has work. It stays the same until `close`."""
        return int(self._inotify.fileno())

    def drain(self) -> None:
        self._inotify.read(timeout=0)

    def close(self) -> None:
        self._inotify.close()
