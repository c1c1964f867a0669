"""Runs a test with each watcher that this system can give."""

import sys

import psutil
import pytest

from korg.home import korg_home
from korg.workspace.scan import fsevents, watched

WATCHERS = ["fsevents"] if sys.platform == "darwin" else ["inotify", "fsevents"]


def use_watcher(name, monkeypatch):
    if name not in WATCHERS:
        pytest.skip(f"This system has no {name}.")
    if name == "fsevents":
        korg_home().mkdir(exist_ok=True)
        monkeypatch.setattr(watched, "SystemWatcher", fsevents.FSEventsWatcher)
        # A busy machine must not turn a partial scan into a full one.
        monkeypatch.setattr(fsevents, "SECONDS_TO_CATCH_UP", 20)
        monkeypatch.setattr(psutil, "process_iter", lambda: [psutil.Process()])
    if name == "fsevents" and sys.platform != "darwin":
        from tests.support import fsevents as stand_in

        monkeypatch.setitem(sys.modules, "_watchdog_fsevents", stand_in)
