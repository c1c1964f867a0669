"""Holds snapshots to the store's limits: its size cap and the disk space to leave free."""

import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from korg.history.project import Project, fork_origin
from korg.history.read import recorded_snapshot, state_at
from korg.history.record.fork_folder import ForkFolder
from korg.history.record.size import Tally, settings_of, size_warning
from korg.settings import SnapshotSettings, StoreSettings
from korg.workspace.objects import OverBudget, SnapshotBudget
from korg.workspace.scan import Folder, Progress
from korg.workspace.trees import Snapshot

_WARN_EVERY_SECONDS = 3600

_T = TypeVar("_T")


class _Limited(Folder):
    """A folder whose snapshots keep to the store's limits."""

    project: Project

    def snapshot(
        self, progress: Progress | None = None, budget: SnapshotBudget | None = None
    ) -> Snapshot:
        return within_limits(self.project, partial(super().snapshot, progress))


class _LimitedFork(_Limited, ForkFolder):
    pass


class _Pulled(_Limited):
    """A pulled history has no folder here, so its present is its last snapshot."""

    def snapshot(
        self, progress: Progress | None = None, budget: SnapshotBudget | None = None
    ) -> Snapshot:
        return state_at(self.project.ledger, self.project.folder_id)


def project_folder(project: Project, settings: SnapshotSettings) -> Folder:
    """The project's folder, for a snapshot that is not recorded. That may raise `OverBudget`."""
    folder: _Limited
    if project.pulled:
        folder = _Pulled(project.root, project.store, settings)
    elif fork_origin(project):
        folder = _LimitedFork(project, settings, fork_scan_cache(project))
    else:
        cache = scan_cache(project)
        folder = _Limited(project.root, project.store, settings, cache, restorable=True)
    folder.project = project
    tie_to_history(folder, project)
    return folder


def watched_folder(
    project: Project, settings: SnapshotSettings
) -> AbstractContextManager[Folder | None]:
    """The project's folder with a watcher, for a recorder. None if the system has none to give."""
    from korg.workspace.scan import WatchedFolder

    with suppress(OSError):
        cache = scan_cache(project)
        return closing(WatchedFolder(project.root, project.store, settings, cache, restorable=True))
    return nullcontext()


def tie_to_history(folder: Folder, project: Project) -> None:
    """Tells `folder` what the history knows of it: what was private, and where worktrees lie."""
    folder.keep_private(partial(recorded_snapshot, project.ledger))
    folder.linked, folder.other_roots = project.linked, project.other_roots


def scan_cache(project: Project) -> Path:
    return project.path / "cache" / f"scan{project.linked}"


def fork_scan_cache(project: Project) -> Path:
    return project.path / "cache" / "fork-scan"


def within_limits(
    project: Project,
    take: Callable[[SnapshotBudget], _T],
    seconds: float | None = None,
    limits: StoreSettings | None = None,
) -> _T:
    """The snapshot that `take` makes or copies, or `OverBudget`. Hold the project's lock."""
    limits, tally = limits or settings_of(project).store, Tally(project)
    budget = _budget(project, limits, tally.size, seconds)
    try:
        taken = take(budget)
    except OverBudget:
        # A tally errs on the high side, so only a measurement may stop a snapshot at the cap.
        if limits.max_mb is None or budget.spent <= budget.room or not tally.was_too_high():
            raise
        budget = _budget(project, limits, tally.size, seconds)
        taken = take(budget)
    tally.add(budget.spent)
    return taken


def due_warning(project: Project, limits: StoreSettings) -> str | None:
    """The size warning, at most once an hour."""
    tally, stamp = Tally(project), project.path / "cache" / "warned"
    if not size_warning(tally.size, limits):
        return None
    with suppress(OSError):
        if 0 <= time.time() - stamp.stat().st_mtime < _WARN_EVERY_SECONDS:
            return None
    if warning := size_warning(tally.measure(), limits):
        with suppress(OSError):
            stamp.touch(mode=0o600)
    return warning


def _budget(
    project: Project, limits: StoreSettings, size: int, seconds: float | None
) -> SnapshotBudget:
    budget = SnapshotBudget(shutil.disk_usage(project.path).free - (limits.min_free_mb << 20))
    budget.reserved = (limits.min_free_mb << 20) // 4
    budget.too_large = (
        f"A snapshot would leave less than {limits.min_free_mb:,} MiB free on the store's disk.",
        "Free some space (`korg gc` may), or lower [store] min_free_mb in your own korg.toml.",
    )
    if limits.max_mb and (room := (limits.max_mb << 20) - size) < budget.room:
        budget.room, budget.reserved = room, min((limits.max_mb << 20) // 10, 64 << 20)
        budget.too_large = (
            f"A snapshot would take the store past its cap of {limits.max_mb:,} MiB.",
            "Run `korg gc --older-than 7d`, or raise [store] max_mb in your own korg.toml.",
        )
    if seconds:
        budget.deadline = time.monotonic() + seconds
        budget.too_slow = (
            f"A snapshot would take more than {seconds:g} s.",
            "Ignore large folders, or raise [snapshot] max_scan_seconds in your own korg.toml.",
        )
    return budget
