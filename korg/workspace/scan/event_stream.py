"""watchdog's events on one folder, and the cookies that show how far they have got."""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from watchdog.events import (
    DirModifiedEvent,
    EventsLostEvent,
    FileClosedNoWriteEvent,
    FileOpenedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from korg.durable import TEMP_PREFIX
from korg.spelling import real_path

# A folder's "modified" only repeats the event of an entry.
_NO_NEWS = DirModifiedEvent, FileOpenedEvent, FileClosedNoWriteEvent
_RENAMING = "created", "deleted", "moved"
# Under such a load FSEvents has been seen to report a write after a later cookie.
MOST_EVENTS = 2000


def observer_for(root: Path) -> tuple[BaseObserver, Path]:
    """This system's observer, and a folder whose events it reports in order with the root's."""
    if sys.platform == "darwin":
        from korg.workspace.scan.fsevents import mac_observer

        return mac_observer(root)
    return Observer(), root


class EventStream(FileSystemEventHandler):
    """Gathers events on watchdog's threads."""

    def __init__(self, root: Path) -> None:
        """Raises `OSError` if the folder is gone, or the system cannot watch it."""
        # FSEvents is given each path as the disk spells it, with no symlinks.
        self.root, self._status = str(real_path(root)), root.stat()
        self._observer, self._cookies = observer_for(Path(self.root))
        self._arrival = threading.Condition()
        # None once one was lost.
        self._events: list[tuple[str, bool]] | None = []
        # A scan passes over a file of such a name.
        self._cookie_prefix, self._count = TEMP_PREFIX + os.urandom(4).hex(), 0
        self._awaited: str | None = None
        try:
            self._observer.schedule(self, self.root, recursive=True)
            self._observer.start()
        # FSEvents raises the last two if the system has no stream left.
        except (OSError, RuntimeError, SystemError) as error:
            self.close()
            raise OSError("The watcher did not start") from error

    def is_sound(self) -> bool:
        """Whether it still runs, and on the folder that has the root's path now."""
        with suppress(OSError):
            threads = self._observer, *self._observer.emitters
            runs = all(each.is_alive() and each.should_keep_running() for each in threads)
            return runs and os.path.samestat(os.stat(self.root), self._status)
        return False

    def read(self, deadline: float) -> list[tuple[str, bool]] | None:
        """Each path reported up to a new cookie, and whether something came or went there.

        None if any event is lost or late.
        """
        with self._arrival:
            self._count += 1
            self._awaited = f"{self._cookie_prefix}{self._count:08x}"
            try:
                (cookie := self._cookies / self._awaited).touch(0o600, exist_ok=False)
                cookie.unlink()
            except OSError:
                self._observer.stopped_event.set()
                return None
            came = self._arrival.wait_for(lambda: not self._awaited, deadline - time.monotonic())
            events, self._events = self._events, []
        return events if came else None

    def close(self) -> None:
        self._observer.stop()

    def on_any_event(self, event: FileSystemEvent) -> None:
        if isinstance(event, _NO_NEWS):
            return
        with self._arrival:
            if isinstance(event, EventsLostEvent):
                self._events = None
            for path in map(os.fsdecode, filter(None, (event.src_path, event.dest_path))):
                if (name := os.path.basename(path)) == self._awaited:
                    self._awaited = None
                    self._arrival.notify()
                elif name.startswith(self._cookie_prefix):
                    continue
                elif self._events is not None and len(self._events) < MOST_EVENTS:
                    self._events.append((path, event.event_type in _RENAMING))
                else:
                    self._events = None
