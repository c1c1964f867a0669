"""Finds and removes the files that dead processes left in a project's store."""

import fcntl
import os
import re
import time
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from korg.durable import TEMP_PREFIX
from korg.history.project.presence import is_running
from korg.history.project.projects import Project
from korg.workspace.git.checkout import remove_all

_BLOB = re.compile("[0-9a-f]{64}")


def running_since(project: Project) -> int:
    """When the oldest running session began, in nanoseconds; or now."""
    with project.ledger.lock.held():
        began = [mark.stat().st_mtime_ns for mark in _marks(project) if _is_held(mark)]
        now = time.time_ns()
        # A session from the future means that the clock was set back, and no time can be trusted.
        return min(began, default=now) if max(began, default=now) <= now else 0


def dead_files(project: Project) -> list[Path]:
    """The worktrees and presence marks of sessions that are not running, and unfinished writes."""
    with project.ledger.lock.held():
        sites = project.path.glob("worktrees/*")
        return [
            *(site for site in sites if not is_running(project, site.name)),
            *(mark for mark in _marks(project) if not _is_held(mark)),
            *project.path.glob(f"blobs/??/{TEMP_PREFIX}*"),
        ]


def stray_blobs(project: Project, named: Container[str]) -> list[Path]:
    blobs = project.path.glob("blobs/??/*")
    return [blob for blob in blobs if _BLOB.fullmatch(blob.name) and blob.name not in named]


def sweep_dead_files(project: Project) -> None:
    """Moves them to the trash under the lock that sessions begin under, then deletes them."""
    trash = project.path / "trash"
    with project.ledger.lock.held():
        for path in dead_files(project):
            # A run that begins sweeps dead worktrees too.
            with suppress(FileNotFoundError):
                if path.is_dir():
                    trash.mkdir(mode=0o700, exist_ok=True)
                    path.rename(trash / os.urandom(8).hex())
                else:
                    path.unlink()
    remove_all(trash)


def blocks_of(paths: Iterable[Path | str]) -> int:
    """The bytes of disk that files and folders take, with all below them."""
    total, pending = 0, list(map(str, paths))
    while pending:
        path = pending.pop()
        with suppress(OSError):
            total += os.lstat(path).st_blocks * 512
            if os.path.isdir(path) and not os.path.islink(path):
                pending += (f"{path}/{name}" for name in os.listdir(path))
    return total


def _marks(project: Project) -> list[Path]:
    return list(project.path.glob("running/*"))


def _is_held(mark: Path) -> bool:
    """Whether a live session locks its mark. Hold the ledger's lock, so that probes take turns."""
    with open(mark, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
