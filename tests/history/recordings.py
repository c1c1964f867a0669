"""Short ways to record steps and rewinds, here or in a process that is then killed."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from korg.history.events import Actor
from korg.history.forks.work import ForkLanding
from korg.history.project.stores import open_project
from korg.history.read.states import changes_of
from korg.history.record.calls import Call
from korg.history.record.recorder import new_session, recording
from korg.history.restore import flow
from korg.history.restore.flow import Recovery
from korg.history.restore.landing import Landing, candidate_at
from korg.history.restore.redo import next_redo
from korg.history.restore.rewind import PathRestore, Rewind, target_after
from korg.history.restore.undo import Undo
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
        recording(
            project, SnapshotSettings(), new_session("test"), Actor.CLI, progress
        ) as recorder,
    ):
        yield recorder


def step(recorder, files=None, remove=()):
    begun = recorder.start(SHELL)
    write(recorder.project.root, files or {})
    for name in remove:
        (recorder.project.root / name).unlink()
    return recorder.finish(begun, {}, True, 0)


def apply(recorder, operation, approved=None, by=Actor.CLI):
    return flow.apply(recorder, operation, by, approved and approved.digest)


def preview(recorder, target):
    return flow.preview(recorder, Rewind(target))


def rewind(recorder, target, approved=None):
    return apply(recorder, Rewind(target), approved)


def rewind_to(recorder, seq):
    return rewind(recorder, target_after(recorder.ledger, seq)).event


def redo(recorder):
    return apply(recorder, next_redo(recorder.project)).event


def preview_paths(recorder, target, paths):
    return flow.preview(recorder, PathRestore(target, paths))


def rewind_paths(recorder, target, paths, approved=None):
    return apply(recorder, PathRestore(target, paths), approved)


def plan_undo(recorder, seqs):
    return flow.preview(recorder, Undo(*seqs))


def undo(recorder, seqs, approved=None):
    return apply(recorder, Undo(*seqs), approved).event


def land(recorder, candidate, by):
    return apply(recorder, Landing(candidate_at(recorder.ledger, candidate.seq)), by=by).event


def plan_fork_landing(recorder, fork):
    return flow.preview(recorder, ForkLanding(fork))


def land_fork(recorder, fork, approved=None):
    return apply(recorder, ForkLanding(fork), approved, Actor.APPLY).event


def finish_restore(recorder, intent):
    return apply(recorder, Recovery(intent, finish=True)).event


def undo_restore(recorder, intent):
    return apply(recorder, Recovery(intent, finish=False)).event


def changed(recorder, event):
    return {change.path: change.status for change in changes_of(recorder.ledger, event)}


def killed(folder, script):
    """Run `script`, which must end by `die` or `die_at`, in a process of its own."""
    command = [sys.executable, "-c", PRELUDE + script, str(folder)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
