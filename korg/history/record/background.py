"""Goes on with a snapshot that outlasts a hook, in a process of its own.

That process only fills the store and the scan's cache, without the project's lock, so steps are
recorded meanwhile. What it read over that time is the folder at no one moment, and is never
recorded: a second, quick snapshot under the lock is.
"""

import fcntl
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from korg.history.project import Project
from korg.workspace.disk import read_optional

if TYPE_CHECKING:
    from korg.workspace.scan import Progress

UNFINISHED = (
    "A large snapshot was not finished yet.",
    "The next hook or `korg setup` goes on with it, and `korg status` shows how far it is.",
)
_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_BETWEEN_COUNTS = 3600


class Stored(Struct, frozen=True):
    """How many files the background snapshot has read, of how many. Both are 0 while it lists."""

    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        reached = f"{self.done:,} of {self.total:,} files" if self.total else "listing the files"
        return (
            f"A large snapshot is being taken in the background ({reached}). "
            "Steps are recorded meanwhile, but cannot be undone."
        )


def background_snapshot(project: Project) -> Stored | None:
    """The progress of the folder's background snapshot, or None if none is running."""
    with suppress(FileNotFoundError), open(_mark(project), "rb") as mark:
        try:
            fcntl.flock(mark, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return Stored(*map(int, mark.read().split()))
    return None


def start_background(project: Project) -> None:
    """Starts the background snapshot, unless it is running. Hold the project's lock."""
    if background_snapshot(project):
        return
    _mark(project).parent.mkdir(mode=0o700, exist_ok=True)
    with open(os.open(_mark(project), os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as mark:
        # The child inherits the lock with its input, and the kernel drops it when the child dies.
        fcntl.flock(mark, fcntl.LOCK_EX)
        detach(project, "korg.history.record", str(project.root), stdin=mark.fileno())


def note_progress(mark: int, stored: Stored) -> None:
    with suppress(OSError):
        os.pwrite(mark, b"%20d %20d" % (stored.done, stored.total), 0)


def await_background(project: Project, progress: "Progress | None" = None) -> None:
    """Waits for the background snapshot to end. Do not hold the project's lock.

    Whoever stops the store's writers under that lock calls this first, or hooks would wait too.
    """
    progress = progress or (lambda *_: None)
    while stored := background_snapshot(project):
        if stored.total:
            progress(stored.done, stored.total)
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    progress(0, 0)


def detach(project: Project, module: str, *words: str, stdin: int | None = None) -> int:
    """Runs one of korg's modules in a process that outlives this one, and returns its pid."""
    import subprocess

    # It shares no pipe with its caller, whose own caller may be waiting for one to close.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *words],
        cwd="/",
        env=os.environ | {"KORG_HOME": str(project.path.parent.parent)},
        stdin=subprocess.DEVNULL if stdin is None else stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()
    return process.pid


def note_too_many(project: Project, hint: str | None) -> None:
    """Remembers that the folder has too many files, with what to do. None says that it has not."""
    with suppress(OSError):
        if hint is None:
            _too_many(project).unlink()
        # Its time is that of the count, which a repeated refusal must not put off.
        elif read_optional(_too_many(project)) != os.fsencode(hint):
            _too_many(project).parent.mkdir(mode=0o700, exist_ok=True)
            _too_many(project).write_bytes(os.fsencode(hint))


def refuse_too_many(project: Project) -> None:
    """Raises `TooManyFiles` if the last count did. Hold the project's lock.

    They are counted again in the background once that is old, or `.gitignore` has changed.
    """
    if not (hint := read_optional(mark := _too_many(project))):
        return
    with suppress(OSError):
        counted, rules = mark.stat().st_mtime, project.root / ".gitignore"
        is_old = abs(time.time() - counted) > _SECONDS_BETWEEN_COUNTS
        if is_old or (rules.exists() and rules.stat().st_ctime > counted):
            mark.touch()
            start_background(project)
    from korg.workspace.scan import too_many_files

    raise too_many_files(os.fsdecode(hint))


def _mark(project: Project) -> Path:
    return project.path / "cache" / f"background{project.linked}"


def _too_many(project: Project) -> Path:
    return project.path / "cache" / f"too-many{project.linked}"
