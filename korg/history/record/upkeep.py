"""Starts background work when a store has grown or aged enough: gc, and summing up sessions."""

import os
import time
from contextlib import suppress

from korg.errors import KorgError
from korg.history.project import Project
from korg.history.record.background import background_snapshot, detach
from korg.settings import Settings

# Ids spread evenly over 256 folders, so this many in one mean about 4,000 loose objects.
_LOOSE_IN_ONE_FOLDER = 16
# And so many bytes in 16 of them mean about 32 MiB, as from a database that changes at each step.
_BYTES_IN_16_FOLDERS = 2 << 20
_MOST_PACKS = 50
# About 1,500 events, which take a fifth of a second to sum up.
_UNFOLDED_BYTES = 2 << 20
_HOUR, _DAY = 3600, 86400


def after_recording(project: Project, settings: Settings) -> None:
    """Start what is due. This never waits for it, and never fails."""
    with suppress(OSError, KorgError):
        if _is_gc_due(project, settings.store.keep_days) and not background_snapshot(project):
            (project.path / "cache").mkdir(mode=0o700, exist_ok=True)
            (project.path / "cache/gc-started").touch(mode=0o600)
            pid = detach(project, "korg", "gc", "--repo", str(project.root))
            os.setpriority(os.PRIO_PROCESS, pid, 19)
        if _has_grown(project):
            # At the usual priority, as hooks wait for the lock that it takes to read.
            detach(project, "korg.history.sessions.ahead", str(project.root))


def _has_grown(project: Project) -> bool:
    """True once for each stretch of `_UNFOLDED_BYTES` that the ledger gains."""
    note, size = project.path / "cache/folded-at", project.ledger.path.stat().st_size
    then = 0
    with suppress(FileNotFoundError, ValueError):
        then = int(note.read_bytes())
    if abs(size - then) < _UNFOLDED_BYTES:
        return False
    note.touch(mode=0o600)
    note.write_text(str(size))
    return True


def _is_gc_due(project: Project, keep_days: int | None) -> bool:
    try:
        rested = time.time() - (project.path / "cache/gc-started").stat().st_mtime
    except FileNotFoundError:
        rested = _DAY
    if abs(rested) < _HOUR:
        return False
    objects = project.path / "snapshots.git/objects"
    loose, packs = (len(list(objects.glob(pattern))) for pattern in ("17/*", "pack/*.pack"))
    if loose >= _LOOSE_IN_ONE_FOLDER or packs >= _MOST_PACKS:
        return True
    if sum(file.stat().st_size for file in objects.glob("1?/*")) >= _BYTES_IN_16_FOLDERS:
        return True
    if keep_days is None or abs(rested) < _DAY:
        return False
    began = project.ledger.event(1).recorded_ms / 1000
    return time.time() - began > keep_days * _DAY
