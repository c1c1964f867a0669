"""The watcher of Linux."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

from korg.workspace.scan.folder import Changes
from korg.workspace.scan.visit import Visit, above

_RENAMING = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
# Closing is all that shows of a write through mmap.
_WRITING = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
_MASK = _RENAMING | _WRITING | flags.ONLYDIR | flags.DONT_FOLLOW


class InotifyWatcher:
    """The kernel queues an event before the call that caused it returns, so one read catches up."""

    def __init__(self, root: Path) -> None:
        """Raises OSError if the user has no inotify instance left."""
        self._root, self._inotify = os.fsencode(root) + b"/", INotify()
        self._watches: dict[bytes, int] = {}
        # A watch follows its folder, which a move or a bind mount can give a second path.
        self._paths: dict[int, set[bytes]] = {}

    def watch(self, path: bytes) -> None:
        watch = self._inotify.add_watch(self._root + path[:-1], _MASK)
        if self._watches.get(path) != watch:
            self.unwatch(path)
            self._watches[path] = watch
            self._paths.setdefault(watch, set()).add(path)

    def unwatch(self, path: bytes) -> None:
        if (watch := self._watches.pop(path, None)) is None:
            return
        self._paths[watch].remove(path)
        if not self._paths[watch]:
            del self._paths[watch]
            with suppress(OSError):  # It went with its folder.
                self._inotify.rm_watch(watch)

    def catch_up(self, changes: Changes | None, visits: Mapping[bytes, Visit]) -> Changes | None:
        for watch, mask, _, name in self._inotify.read(timeout=0):
            if changes is None or mask & flags.Q_OVERFLOW:
                return None
            raw = os.fsencode(name)
            for path in self._paths.get(watch, ()):
                changes.changed.add(path)
                if mask & flags.IGNORED:  # The folder was deleted or unmounted.
                    if not path:
                        return None
                    changes.changed.add(above(path))
                    changes.replaced.add(path)
                elif mask & _RENAMING and path + raw + b"/" in visits:
                    changes.replaced.add(path + raw + b"/")
                elif raw in visits[path].linked:  # Its other names get no event.
                    return None
                elif mask & flags.CLOSE_WRITE:
                    changes.closed.add(path + raw)
        return changes

    def fileno(self) -> int:
        return int(self._inotify.fileno())

    def close(self) -> None:
        self._inotify.close()
