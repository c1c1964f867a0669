"""A folder whose changes inotify reports, so that a snapshot looks only at those. Linux only."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

from korg.settings import SnapshotSettings
from korg.workspace.objects import SnapshotBudget, Store
from korg.workspace.scan.folder import Changes, Folder
from korg.workspace.scan.storing import Progress
from korg.workspace.scan.visit import above
from korg.workspace.trees import Snapshot

_RENAMING = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
# Closing is all that shows of a write through mmap.
_WRITING = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
_MASK = _RENAMING | _WRITING | flags.ONLYDIR | flags.DONT_FOLLOW
# These are about one folder. Any other error, such as having no watches left, is about all.
_NOT_LISTABLE = errno.ENOENT, errno.ENOTDIR, errno.EACCES


class WatchedFolder(Folder):
    """A folder that inotify watches. Use it from one thread at a time.

    The kernel queues an event before the call that caused it returns, and a folder is watched
    before it is listed. So a write that finished before `snapshot` began is in that snapshot.
    """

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
        self._inotify, self._on_entering = INotify(), self._entering
        self._watches: dict[bytes, int] = {}
        # A watch follows its folder, which a move or a bind mount can give a second path.
        self._paths: dict[int, set[bytes]] = {}
        # None if something may have gone unreported.
        self._changes: Changes | None = None
        self._root_seen: tuple[int, int] | None = None

    def snapshot(
        self, progress: Progress | None = None, budget: SnapshotBudget | None = None
    ) -> Snapshot:
        self.drain()
        # No watch reports that a folder above the project has moved.
        root = None
        with suppress(OSError):
            status = os.lstat(self.root)
            root = status.st_dev, status.st_ino
        changes = self._changes if root == self._root_seen else None
        self._changes, self._root_seen, last = Changes(), root, self._last_scan
        snapshot = self._take(changes, progress, budget)
        assert self._last_scan
        scan = self._last_scan.scan
        for path in scan.left if self._last_scan is last else list(self._watches):
            if path not in scan.visits:
                self._unwatch(path)
        return snapshot

    def snapshot_after(self, before: Snapshot, folders: Iterable[str]) -> Snapshot:
        return self.snapshot()

    def rescan(self) -> None:
        """Make the next snapshot a full scan."""
        self._changes = None

    def fileno(self) -> int:
        """A descriptor that is readable when `drain` has work. It stays until `close`."""
        return int(self._inotify.fileno())

    def drain(self) -> None:
        """Take note of the queued events, so that the queue does not overflow."""
        changes, self._changes = self._changes, None
        events = self._inotify.read(timeout=0)
        if changes and all(self._note(changes, wd, mask, name) for wd, mask, _, name in events):
            self._changes = changes

    def close(self) -> None:
        self._inotify.close()

    def _note(self, changes: Changes, watch: int, mask: int, name: str) -> bool:
        """Adds one inotify event to `changes`. False if it calls for a full scan."""
        if mask & flags.Q_OVERFLOW or not self._last_scan:
            return False
        visits, raw = self._last_scan.scan.visits, os.fsencode(name)
        for path in self._paths.get(watch, ()):
            changes.changed.add(path)
            if mask & flags.IGNORED:  # The folder was deleted or unmounted.
                if not path:
                    return False
                changes.changed.add(above(path))
                changes.replaced.add(path)
            elif mask & _RENAMING and path + raw + b"/" in visits:
                changes.replaced.add(path + raw + b"/")
            elif raw in visits[path].linked:  # Its other names get no event.
                return False
        return True

    def _entering(self, path: bytes) -> None:
        try:
            watch = self._inotify.add_watch(os.fsencode(self.root) + b"/" + path[:-1], _MASK)
        except OSError as error:
            self._unwatch(path)
            # It may be back by the time that it is listed.
            if self._changes and error.errno in _NOT_LISTABLE:
                self._changes.changed.add(path)
            else:
                self.rescan()
            return
        if self._watches.get(path) != watch:
            self._unwatch(path)
            self._watches[path] = watch
            self._paths.setdefault(watch, set()).add(path)

    def _unwatch(self, path: bytes) -> None:
        if (watch := self._watches.pop(path, None)) is None:
            return
        self._paths[watch].remove(path)
        if not self._paths[watch]:
            del self._paths[watch]
            with suppress(OSError):  # It went with its folder.
                self._inotify.rm_watch(watch)
