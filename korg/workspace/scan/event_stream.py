"""A stream of macOS's FSEvents on one folder, and the cookies that show how far it has got.

It uses watchdog's binding and not its observer, which does not pass on that events were dropped,
and cannot put the folder and the cookies in one stream.
"""

import os
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from korg.home import korg_home
from korg.spelling import folded, real_path

# MustScanSubDirs, UserDropped, KernelDropped, EventIdsWrapped, Mount and Unmount.
_DROPPED = 0x1 | 0x2 | 0x4 | 0x8 | 0x40 | 0x80
_ROOT_CHANGED = 0x20
# git's fsmonitor lost events with a longer one.
_LATENCY_SECONDS = 0.001
_SECONDS_TO_START = 1
# Under such a load FSEvents has been seen to report a write after a later cookie.
MOST_EVENTS = 2000


class EventStream:
    """Gathers events on a thread of its own. Nothing is made in the folder."""

    def __init__(self, root: Path) -> None:
        """Raises `OSError` if the folder is gone, or the system gives no stream."""
        from _watchdog_fsevents import Stream

        if not (place := cookie_place(root)):
            raise OSError("No place for a cookie")
        # FSEvents is given each path as the disk spells it, with no symlinks.
        self.root, self._status = str(real_path(root)), root.stat()
        (cookies := place / f"korg-cookies-{self._status.st_ino}").mkdir(0o700, exist_ok=True)
        self._cookies = str(cookies)
        self._arrival = threading.Condition()
        # None once one was lost.
        self._events: list[tuple[str, int]] | None = []
        self._awaited: str | None = None
        self._is_spent = False
        self._stream = Stream([self.root, self._cookies], latency=_LATENCY_SECONDS)
        started = threading.Event()
        threading.Thread(target=self._run, args=(started,), daemon=True).start()
        if not (started.wait(_SECONDS_TO_START) and self.is_sound()):
            self.close()
            raise OSError("FSEvents did not start")

    def is_sound(self) -> bool:
        """Whether it still runs, and on the folder that has the root's path now."""
        with suppress(OSError):
            in_place = os.path.samestat(os.stat(self.root), self._status)
            return in_place and not self._is_spent
        return False

    def read(self, deadline: float) -> list[tuple[str, int]] | None:
        """The path and flags of each event up to a new cookie's. None if any is lost or late."""
        with self._arrival:
            self._awaited = os.urandom(8).hex()
            try:
                os.mkdir(cookie := os.path.join(self._cookies, self._awaited))
                os.rmdir(cookie)
            except OSError:
                self._is_spent = True
                return None
            came = self._arrival.wait_for(lambda: not self._awaited, deadline - time.monotonic())
            events, self._events = self._events, []
        return events if came else None

    def close(self) -> None:
        self._stream.stop()
        with suppress(OSError):
            os.rmdir(self._cookies)

    def _run(self, started: threading.Event) -> None:
        # The binding raises these if the system has no stream left.
        with suppress(RuntimeError, SystemError):
            self._stream.run(self._gather, started.set)
        self._is_spent = True
        started.set()

    def _gather(self, paths: list[str], _inodes: object, flags: list[int], _ids: object) -> None:
        with self._arrival:
            for path, flag in zip(paths, flags, strict=True):
                if flag & _ROOT_CHANGED:
                    self._is_spent = True
                if flag & (_DROPPED | _ROOT_CHANGED):
                    self._events = None
                elif folded(path).startswith(folded(self._cookies)):
                    if os.path.basename(path) == self._awaited:
                        self._awaited = None
                        self._arrival.notify()
                elif self._events is not None and len(self._events) < MOST_EVENTS:
                    self._events.append((path, flag))
                else:
                    self._events = None


def cookie_place(root: Path) -> Path | None:
    """A folder outside `root` but on its volume, as the events of two volumes have no order."""
    root = real_path(root)
    volume = next(path for path in (root, *root.parents) if path.is_mount())
    scratch = volume / f".TemporaryItems/folders.{os.getuid()}"
    for place in map(real_path, (korg_home(), Path(tempfile.gettempdir()), scratch)):
        with suppress(OSError):
            is_beside = place.stat().st_dev == root.stat().st_dev and not place.is_relative_to(root)
            if is_beside and os.access(place, os.W_OK):
                return place
    return None
