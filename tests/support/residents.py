"""Waiting for resident recorders, and leaving none behind."""

import os
import signal
import time
from contextlib import suppress

import psutil

from korg.home import korg_home


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def residents():
    """The pids of those of this test's KORG_HOME and of their parents, listening or not."""
    wanted, found = f"\0korg.capture.resident\0{korg_home()}/", []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if wanted in "\0".join(process.cmdline()):
                found.append(process.pid)
    return found


def parent_of(pid):
    return psutil.Process(pid).ppid()


def stop_residents():
    def are_gone():
        # A parent may have forked since the last look.
        for pid in (found := residents()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not found

    until(are_gone)
