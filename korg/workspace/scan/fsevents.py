"""What korg changes in watchdog's emitter for macOS."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from watchdog.events import EventsLostEvent, FileCreatedEvent, FileModifiedEvent
from watchdog.observers.api import BaseObserver
from watchdog.observers.fsevents import FSEventsEmitter

from korg.spelling import folded
from korg.workspace.scan.cookies import cookie_place

# MustScanSubDirs, UserDropped, KernelDropped, EventIdsWrapped, Mount and Unmount.
_DROPPED = 0x1 | 0x2 | 0x4 | 0x8 | 0x40 | 0x80
_ROOT_CHANGED = 0x20
# ItemCreated, ItemRemoved, ItemRenamed and ItemCloned.
_RENAMING = 0x100 | 0x200 | 0x800 | 0x400000
# git's fsmonitor lost events with a longer one.
_LATENCY_SECONDS = 0.001


def mac_observer(root: Path) -> tuple[BaseObserver, Path]:
    """An observer for `root`, and its folder for cookies. Raises `OSError` if there is none.

    That lies outside the project, where it wakes no other program's watcher.
    """
    if not (place := cookie_place(root)):
        raise OSError("No place for a cookie")
    (cookies := place / f"korg-cookies-{root.stat().st_ino}").mkdir(0o700, exist_ok=True)

    def is_cookie(path: str) -> bool:
        return folded(path).startswith(f"{folded(str(cookies))}/")

    class Emitter(FSEventsEmitter):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options)
            # Two streams have no order, and watchdog has no public way to give one a second path.
            # If it ceased to use this attribute, no cookie would come, and each scan would be full.
            self._stream = type(self._stream)([str(root), str(cookies)], latency=_LATENCY_SECONDS)

        def events_callback(self, paths: Any, inodes: Any, flags: list[int], ids: Any) -> None:
            """watchdog's own omits that events were dropped, and a new name of a known inode."""
            # A batch has no order, so its cookies go last.
            batch = sorted(zip(paths, flags, strict=True), key=lambda each: is_cookie(each[0]))
            for path, flag in batch:
                if flag & (_DROPPED | _ROOT_CHANGED) or not path:
                    self.queue_event(EventsLostEvent(path))
                elif folded(path) != folded(str(cookies)):
                    kind = FileCreatedEvent if flag & _RENAMING else FileModifiedEvent
                    self.queue_event(kind(path))
            if any(flag & _ROOT_CHANGED for flag in flags):
                self.stop()

    class Observer(BaseObserver):
        def on_thread_stop(self) -> None:
            super().on_thread_stop()
            with suppress(OSError):
                cookies.rmdir()

    return Observer(Emitter), cookies
