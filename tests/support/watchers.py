"""Runs a test with each watcher that this system can give."""

import sys

import psutil
import pytest

from korg.home import korg_home
from korg.workspace.scan import stream_watcher, watched

WATCHERS = ["inotify", "watchdog"] if sys.platform == "linux" else ["watchdog"]


def use_watcher(name, monkeypatch):
    if name not in WATCHERS:
        pytest.skip(f"This system has no {name}.")
    if name == "watchdog":
        korg_home().mkdir(exist_ok=True)
        monkeypatch.setattr(watched, "SystemWatcher", stream_watcher.StreamWatcher)
        # A busy machine must not turn a partial scan into a full one.
        monkeypatch.setattr(stream_watcher, "SECONDS_TO_CATCH_UP", 20)
        monkeypatch.setattr(psutil, "process_iter", lambda: [psutil.Process()])
    if name == "watchdog" and sys.platform == "linux":
        # It would wait half a second for the other end of each move.
        grouper = "watchdog.observers.inotify_move_event_grouper.InotifyMoveEventGrouper"
        monkeypatch.setattr(f"{grouper}.delay", 0.005)


def renew_watches(folder):
    """watchdog's emitter for Linux goes deaf to a folder that swaps places with another."""
    if sys.platform == "linux" and (stream := getattr(folder._watcher, "_stream", None)):
        stream._observer.unschedule_all()
        stream._observer.schedule(stream, stream.root, recursive=True)
