"""The watcher of every system but Linux, on watchdog's events."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from korg.spelling import folded
from korg.workspace.disk import Stamp, stamp_at
from korg.workspace.scan.event_stream import EventStream
from korg.workspace.scan.folder import Changes
from korg.workspace.scan.visit import Visit

# About what a full scan of a large project takes.
SECONDS_TO_CATCH_UP = 0.25
_MOST_MAYBE_OPEN = 1000


class StreamWatcher:
    """FSEvents reports late and in no promised order, and a write only once its file is closed.

    So this has caught up only when a second or later cookie comes back with no news before it, and
    it looks for itself at the files that may be open.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._stream: EventStream | None = None
        # A cookie does not prove that the root is reported on, as it may lie elsewhere.
        self._has_heard = False
        # The watched folders, by their folded paths.
        self._folders: dict[str, set[bytes]] = {}
        # The files that were open at the last full scan or reported since, as they last looked.
        self._maybe_open: dict[str, Stamp | None] = {}
        # What was just reported in each folder that is not watched, but may be new.
        self._early: dict[str, set[str]] = {}

    def watch(self, path: bytes) -> None:
        self._folders.setdefault(_folded(path), set()).add(path)
        self._maybe_open |= {file: _stamp(file) for file in self._early.pop(_folded(path), ())}

    def unwatch(self, path: bytes) -> None:
        if paths := self._folders.pop(_folded(path), set()) - {path}:
            self._folders[_folded(path)] = paths

    def catch_up(self, changes: Changes | None, visits: Mapping[bytes, Visit]) -> Changes | None:
        self._early = {}
        if not (self._stream and self._stream.is_sound()):
            changes = None
            self._restart()
        if not self._stream:
            return None
        if self._settle(self._stream, changes or Changes(), visits) and changes:
            return changes
        self._early = {}
        self._maybe_open = {path: _stamp(path) for path in _open_files(self._stream.root)}
        return None

    def fileno(self) -> None:
        return None

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()

    def _restart(self) -> None:
        self.close()
        self._has_heard = False
        with suppress(OSError):
            self._stream = EventStream(self._root)
            # Setting the times that it has is an event to hear.
            status = self._root.stat()
            os.utime(self._root, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _settle(self, stream: EventStream, changes: Changes, visits: Mapping[bytes, Visit]) -> bool:
        """Adds to `changes` until no more comes. False if they may not be all."""
        deadline, counts = time.monotonic() + SECONDS_TO_CATCH_UP, list[int]()
        while len(counts) < 2 or counts[-1] != counts[-2]:
            if (events := stream.read(deadline)) is None:
                return False
            self._has_heard |= bool(events)
            if not all(self._note(stream.root, *event, changes, visits) for event in events):
                return False
            counts.append(len(changes.changed) + len(changes.replaced))
        for path, before in self._maybe_open.items():
            if (now := _stamp(path)) != before:
                self._maybe_open[path] = now
                if not self._note(stream.root, path, False, changes, visits):
                    return False
        return self._has_heard and len(self._maybe_open) <= _MOST_MAYBE_OPEN

    def _note(
        self, root: str, path: str, renames: bool, changes: Changes, visits: Mapping[bytes, Visit]
    ) -> bool:
        """Adds one event to `changes`. False if it calls for a full scan."""
        if (inner := _within(root, path)) is None:
            return False
        for folder in self._folders.get(inner, ()):
            changes.changed.add(folder)
            if renames:
                changes.replaced.add(folder)
        if not inner:
            return not renames
        above, slash, name = inner[:-1].rpartition("/")
        if above + slash not in self._folders:
            self._early.setdefault(above + slash, set()).add(path)
        for folder in self._folders.get(above + slash, ()):
            changes.changed.add(folder)
            # Its other names get no event.
            if folder in visits and name in map(_folded, visits[folder].linked):
                return False
            if inner not in self._folders:
                self._maybe_open.setdefault(path, None)
        return True


def _stamp(path: str) -> Stamp | None:
    return stamp_at(os.fsencode(path))


def _folded(path: str | bytes) -> str:
    """The same for all spellings of a path. Two folders that share it are both listed."""
    return folded(os.fsdecode(path))


def _within(root: str, path: str) -> str | None:
    """The folded way from `root` to `path`, as if that were a folder. None if there is none."""
    top, whole = (_folded(os.path.join(each, "")) for each in (root, path))
    return whole[len(top) :] if whole.startswith(top) else None


def _open_files(root: str) -> Iterator[str]:
    """The files under `root` that are open in a process which runs there."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if _within(root, process.cwd()) is not None:
                yield from (file.path for file in process.open_files() if _within(root, file.path))
