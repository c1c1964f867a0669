"""Short ways to record steps and rewinds, here or in a process that is then killed."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from korg.history.project.projects import open_project
from korg.history.read.states import changes_of
from korg.history.record.recorder import Call, new_session, recording
from korg.history.restore.rewind import redo_target, rewind, target_after
from korg.settings import SnapshotSettings
from tests.support.folders import write

SHELL = Call("agent:test@1", "Bash", {"command": "work"})

PRELUDE = """
import os, signal, sys
from pathlib import Path
from tests.history.recordings import *

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

def die_at(owner, name, number):
    real, calls = getattr(owner, name), []
    def counted(*args, **options):
        calls.append(name)
        return die() if len(calls) == number else real(*args, **options)
    setattr(owner, name, counted)

folder = Path(sys.argv[1])
"""


@contextmanager
def session(folder, progress=None):
    with (
        open_project(folder) as project,
        recording(project, SnapshotSettings(), new_session("test"), progress) as recorder,
    ):
        yield recorder


def step(recorder, files=None, remove=()):
    begun = recorder.start(SHELL)
    write(recorder.project.root, files or {})
    for name in remove:
        (recorder.project.root / name).unlink()
    return recorder.finish(begun, {}, True, 0)


def rewind_to(recorder, seq):
    return rewind(recorder, target_after(recorder.ledger, seq))[0]


def redo(recorder):
    return rewind(recorder, redo_target(recorder.ledger))[0]


def changed(recorder, event):
    return {change.path: change.status for change in changes_of(recorder.ledger, event)}


def killed(folder, script):
    """Run `script`, which must end by `die` or `die_at`, in a process of its own."""
    command = [sys.executable, "-c", PRELUDE + script, str(folder)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
