"""Starts `korg gc` in the background when a store has grown or aged enough."""

import os
import time
from contextlib import suppress

from korg.errors import KorgError
from korg.history.project import Project
from korg.history.record.background import background_snapshot, detach
from korg.settings import Settings

# Ids spread evenly over 256 folders, so this many in one mean about 4,000 loose objects.
_LOOSE_IN_ONE_FOLDER = 16
_MOST_PACKS = 50
_HOUR, _DAY = 3600, 86400


def after_recording(project: Project, settings: Settings) -> None:
    """Start gc if it is due. This never waits for gc, and never fails."""
    with suppress(OSError, KorgError):
        if _is_due(project, settings.store.keep_days) and not background_snapshot(project):
            _start(project)


def _is_due(project: Project, keep_days: int | None) -> bool:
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
    if keep_days is None or abs(rested) < _DAY:
        return False
    began = project.ledger.event(1).recorded_ms / 1000
    return time.time() - began > keep_days * _DAY


def _start(project: Project) -> None:
    (project.path / "cache").mkdir(mode=0o700, exist_ok=True)
    (project.path / "cache/gc-started").touch(mode=0o600)
    os.setpriority(os.PRIO_PROCESS, detach(project, "korg", "gc", "--repo", str(project.root)), 19)
