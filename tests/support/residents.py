"""Waiting for resident recorders, and leaving none behind."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from korg.home import korg_home


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def residents():
    """The pids of those of this test's KORG_HOME, also if they do not listen yet."""
    wanted, found = b"\0korg.capture.resident\0" + bytes(korg_home()) + b"/", []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if wanted in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


def stop_residents():
    for pid in residents():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    until(lambda: not residents())
