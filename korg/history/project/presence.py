"""Tells whether a session's process is alive. A step that a dead one left open is a gap."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from korg.history.events import StepStarted
from korg.history.project.projects import Project
from korg.ledger.events import Event
from korg.text import well_formed


@contextmanager
def present(project: Project, session: str) -> Iterator[None]:
    """Mark the session as running. The kernel drops the mark when this process dies."""
    project.ledger.require_own()
    path = _mark(project, session)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with project.ledger.lock.held():
        fd = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
        fcntl.flock(fd, fcntl.LOCK_SH)
    try:
        yield
    finally:
        os.close(fd)
        with project.ledger.lock.held():
            # Another process may share the session.
            if not is_running(project, session):
                path.unlink(missing_ok=True)


def is_running(project: Project, session: str) -> bool:
    try:
        # Probes take turns, or one would mistake another for the session.
        with project.ledger.lock.held(), open(_mark(project, session), "rb") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def is_unowned(start: Event) -> bool:
    """Whether one process began the step and another is to close it, as with hooks."""
    return _lapses_after(start) is not None


def step_is_running(project: Project, start: Event) -> bool:
    """Whether a step or restore that nothing has closed may still be under way."""
    if (seconds := _lapses_after(start)) is None:
        return is_running(project, start.session)
    return time.time() < start.recorded_ms / 1000 + seconds


def _lapses_after(start: Event) -> int | None:
    return StepStarted.of(start, None).lapses_after_secs if start.type == StepStarted.TYPE else None


def _mark(project: Project, session: str) -> Path:
    return project.path / "running" / hashlib.sha256(well_formed(session).encode()).hexdigest()[:32]
