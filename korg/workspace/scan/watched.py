"""A folder whose changes the system reports, so that a snapshot looks only at those."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from korg.settings import SnapshotSettings
from korg.workspace.objects import SnapshotBudget, Store
from korg.workspace.scan.folder import Changes, Folder
from korg.workspace.scan.mapped import CAN_FIND_MAPPED, mapped_files
from korg.workspace.scan.mounts import is_on_one_local_disk
from korg.workspace.scan.storing import Progress
from korg.workspace.scan.visit import Visit, above
from korg.workspace.trees import Snapshot

if sys.platform == "linux":
    from korg.workspace.scan.inotify import InotifyWatcher as SystemWatcher
else:
    from korg.workspace.scan.stream_watcher import StreamWatcher as SystemWatcher

# These are about one folder. Any other error, such as having no watches left, is about all.
_NOT_LISTABLE = errno.ENOENT, errno.ENOTDIR, errno.EACCES
# To compare so many entries takes a few milliseconds.
_MOST_BESIDE_LINKS = 1000


class Watcher(Protocol):
    """One system's reports on the folders under a root. Their paths are those of `Visit`."""

    def watch(self, path: bytes) -> None:
        """Reports on the entries of this folder from now on. Raises `OSError`."""

    def unwatch(self, path: bytes) -> None: ...

    def catch_up(self, changes: Changes | None, visits: Mapping[bytes, Visit]) -> Changes | None:
        """`changes`, with all that has finished since the last call. None calls for a full scan."""

    def fileno(self) -> int | None:
        """A descriptor that is readable while reports queue up, if they can."""

    def close(self) -> None: ...


class WatchedFolder(Folder):
    """A folder with a watcher. Use it from one thread at a time.

    A folder is watched before it is listed, and the watcher catches up before each snapshot. So a
    write that finished before `snapshot` began is in that snapshot.

    No watcher reports a write through mmap, through an outside hard link or by another machine.
    A snapshot compares the files that are known to have links, and a check finds the rest. That
    compares one folder at a time, so that it can give way to other work, and ends by having the
    mapped files read again.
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
        """Raises OSError if the system has no watcher to give."""
        super().__init__(root, store, settings, cache, restorable=restorable)
        self._watcher: Watcher = SystemWatcher(self.root)
        self._on_entering = self._entering
        self._watched: set[bytes] = set()
        # None if something may have gone unreported.
        self._changes: Changes | None = None
        self._root_seen: tuple[int, int] | None = None
        # Of the check that is pending: its mark, and the folders that are left and that differ.
        self._mark: int | None = None
        self._unchecked: list[bytes] = []
        self._differing: set[bytes] = set()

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
        if changes:
            changes.changed |= self._written_through_links()
        self._changes, self._root_seen, last = Changes(), root, self._last_scan
        known = self._learnt, last and last.snapshot
        snapshot = self._take(changes, progress, budget)
        # Another process may have recorded an unreported write, which this must not take back.
        if self._last_scan is last and self._learnt not in (None, snapshot, *known):
            snapshot = self._take(None, progress, budget)
        if self._last_scan is not last:
            self._mark, self._unchecked, self._differing = None, [], set()
        assert self._last_scan
        scan = self._last_scan.scan
        for path in scan.left if self._last_scan is last else list(self._watched):
            if path in self._watched and path not in scan.visits:
                self._watched.remove(path)
                self._watcher.unwatch(path)
        return snapshot

    def snapshot_after(self, before: Snapshot, folders: Iterable[str]) -> Snapshot:
        return self.snapshot()

    def rescan(self) -> None:
        """Make the next snapshot a full scan."""
        self._changes = None

    def begin_check(self, mark: int | None) -> None:
        """Has every folder compared from now on. A check that is pending keeps its own `mark`."""
        if self._last_scan:
            self._mark, self._unchecked = self._mark or mark, list(self._last_scan.scan.visits)

    def check(self, must_stop: Callable[[], bool]) -> bool:
        """Goes on with the check, and says whether it is through. It needs no lock."""
        while self._unchecked and self._last_scan:
            if must_stop():
                return False
            path, scan = self._unchecked.pop(), self._last_scan.scan
            if path in scan.visits:
                self._entering(path)
                if not scan.holds(path):
                    self._differing.add(path)
            if not self._unchecked:
                self._doubt_mapped()
        return True

    def take_in_check(self) -> int | None:
        """Has the next snapshot take in the mapped files and what a pending check finds.

        Gives the check's mark, if it has findings.
        """
        if not self._unchecked:
            self._doubt_mapped()
        return self._take_in()

    def finish_check(self) -> int | None:
        """Like `take_in_check`, for a caller that records the findings. Free if none is due."""
        mark = self._take_in()
        self._mark, self._differing = None, set()
        return mark

    def has_blind_spots(self) -> bool:
        """Whether hard links, mappings or a disk that others write call for a whole check."""
        return self._linked() is None or not (CAN_FIND_MAPPED and is_on_one_local_disk(self.root))

    def tidy(self) -> None:
        """Does what else a full scan would. Hold the project's lock since the last snapshot."""
        if not self._cache.inventory <= self.store.inventory():
            self.rescan()
        else:
            self.save_cache()

    def fileno(self) -> int | None:
        """A descriptor that is readable when `drain` is due, if it ever is. It stays to `close`."""
        return self._watcher.fileno()

    def drain(self) -> None:
        """Take note of the queued events, so that the queue does not overflow."""
        changes, self._changes = self._changes, None
        if self._last_scan:
            self._changes = self._watcher.catch_up(changes, self._last_scan.scan.visits)
        else:
            self._watcher.catch_up(None, {})

    def close(self) -> None:
        self._watcher.close()

    def _take_in(self) -> int | None:
        self.check(bool)
        if self._changes:
            self._changes.changed |= self._differing
        return self._mark if self._differing else None

    def _doubt_mapped(self) -> None:
        """A file that is closed before this looks is in the events that the next snapshot reads."""
        if self._last_scan:
            scan = self._last_scan.scan
            scan.mapped = mapped_files(scan.root)
            self._differing |= scan.visits.keys() & map(above, scan.mapped)

    def _linked(self) -> list[bytes] | None:
        """The folders with hard-linked files, or None if they are too big for each snapshot."""
        visits = self._last_scan.scan.visits.values() if self._last_scan else ()
        linked = [visit for visit in visits if visit.linked]
        if sum(visit.names or visit.count or 0 for visit in linked) > _MOST_BESIDE_LINKS:
            return None
        return [visit.path for visit in linked]

    def _written_through_links(self) -> set[bytes]:
        """Of the folders with hard-linked files, those that differ. If many, a check finds them."""
        last = self._last_scan
        return {path for path in self._linked() or () if last and not last.scan.holds(path)}

    def _entering(self, path: bytes) -> None:
        self._watched.add(path)
        try:
            self._watcher.watch(path)
        except OSError as error:
            self._watcher.unwatch(path)
            # It may be back by the time that it is listed.
            if self._changes and error.errno in _NOT_LISTABLE:
                self._changes.changed.add(path)
            else:
                self.rescan()
