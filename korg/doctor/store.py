"""Checks the project's store."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path

from korg.doctor.findings import Finding, broken, failure, ok, warning
from korg.durable import sync_file
from korg.errors import KorgError
from korg.history.project import Project, store_paths
from korg.history.proof import verify_project
from korg.history.read import (
    attach_command,
    forgotten,
    interrupted_restore,
    left_behind,
    moved_from,
    pause_at,
    snapshot_of,
)
from korg.history.record import background_snapshot, scan_cache, size_at_a_glance, size_warning
from korg.home import korg_home
from korg.ledger.events import Event
from korg.settings import StoreSettings
from korg.text import count, some
from korg.workspace.objects import BadObject, Reach

# Every signature of a longer ledger would take more than a few seconds.
VERIFIED_EVENTS = 20_000


def records() -> Iterator[Finding]:
    """Finds stores with a damaged project record, whose folders would be recorded afresh."""
    paths, damaged = store_paths(), False
    for path in paths:
        try:
            Project(path)
        except KorgError as error:
            damaged = True
            yield failure(error)
    if not damaged:
        yield ok(f"{korg_home()} holds {count(len(paths), 'project')}.")


def moved(root: Path) -> Finding | None:
    if former := left_behind(root):
        return warning(moved_from(former), f"Run `{attach_command(former, root)}`.")
    return None


def writable(project: Project | None) -> Finding:
    top, below = korg_home() / "projects", [""]
    if project:
        top, below = project.path, ["", "blobs", "snapshots.git/objects"]
    for folder in dict.fromkeys(_existing(top / name) for name in below):
        try:
            with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
                file.write(b"korg")
                sync_file(file.fileno())
        except OSError as error:
            mend = "Make it a folder that you can write to, or point KORG_HOME at another place."
            return broken(f"Cannot write in {folder}: {error.strerror}.", mend)
    for path in (project.ledger.path, project.path / "head.json") if project else ():
        if path.exists():
            os.close(os.open(path, os.O_WRONLY))
    return ok(f"{top} can be written.")


def space(project: Project | None, limits: StoreSettings) -> Finding:
    free = shutil.disk_usage(_existing(project.path if project else korg_home())).free >> 20
    size = size_at_a_glance(project)[0] if project else 0
    if free < limits.min_free_mb:
        return broken(
            f"The disk has {free:,} MiB free, and snapshots stop below {limits.min_free_mb:,}.",
            "Free some space (`korg gc` may), or lower [store] min_free_mb in your own korg.toml.",
        )
    if limits.max_mb and size >> 20 >= limits.max_mb:
        return broken(
            f"The store has reached its cap of {limits.max_mb:,} MiB, where snapshots stop.",
            "Run `korg gc --older-than 7d`, or raise [store] max_mb in your own korg.toml.",
        )
    if too_big := size_warning(size, limits):
        return warning(too_big, "Run `korg gc`, or raise [store] warn_mb.")
    return ok(f"The disk has {free:,} MiB free.")


def chain(project: Project) -> Finding:
    damage, tip = project.ledger.damage(), project.ledger.last()
    whole = tip and tip.seq <= VERIFIED_EVENTS
    if whole and not damage:
        verdict = verify_project(project)
        if verdict.hint:
            return broken(f"The ledger does not verify: {verdict.errors[0]}.", verdict.hint)
        damage = next(iter(verdict.errors), None)
    if damage:
        return broken(
            f"The ledger is damaged: {damage}.",
            f"`korg verify` shows the damage. Restore {project.path} from a backup, or run "
            "`korg projects detach` to keep it as it is and record afresh.",
        )
    if tip is None:
        return ok("The ledger has no events yet.")
    if whole:
        return ok(f"The chain of {count(tip.seq, 'event')} and its signed head verify.")
    return ok(f"The signed head holds. `korg verify` checks all {tip.seq:,} events.")


def snapshot(project: Project) -> Finding | None:
    """Reads every object of the latest snapshot, and so checks its hash."""
    if (holder := latest_holder(project)) is None:
        return None
    reach = Reach(project.store)
    for tree in astuple(snapshot_of(holder)):
        reach.add_tree(tree, b"")
    lost = [oid[:12] for oid in sorted(reach.missing - forgotten(project.ledger)[0])]
    for oid, path in reach.paths.items():
        try:
            project.store.check(oid)
        except BadObject:
            lost.append(os.fsdecode(path) or oid[:12])
    if lost:
        packs = project.store.path / "objects/pack"
        remake = "" if packs.is_dir() else f"run `mkdir -p {shlex.quote(str(packs))}`, "
        return broken(
            f"The snapshot at event {holder.seq} has missing or damaged objects: {some(lost)}.",
            f"Restore {project.store.path} from a backup. Or {remake}delete {scan_cache(project)} "
            "and run `korg exec -- true`, which stores the present files again. "
            "`korg verify --deep` checks the older snapshots.",
        )
    return ok(f"The latest snapshot, at event {holder.seq}, reads back whole.")


def restore(project: Project) -> Finding:
    if intent := interrupted_restore(project):
        return broken(
            f"The restore at event {intent.seq} was interrupted; the folder may be half restored.",
            "`korg rewind --continue` finishes it; `korg rewind --abort` undoes it.",
        )
    return ok("No rewind or landing is half done.")


def pause(project: Project) -> Finding:
    if stored := background_snapshot(project):
        return warning(str(stored), "Wait for it, or ignore large folders in .gitignore.")
    if project.ledger.last() and (gap := pause_at(project.ledger)):
        return broken(
            f"Snapshots stopped at event {gap.event.seq}. {gap.reason}",
            f"{gap.paused_until} They resume with the next step.",
        )
    return ok("Snapshots have not been stopped.")


def latest_holder(project: Project) -> Event | None:
    """The event with the folder's latest snapshot."""
    ledger = project.ledger
    return ledger.last(snapshot_of=ledger.folder_id) if ledger.last() else None


def _existing(path: Path) -> Path:
    """The nearest of `path` and its parents that exists."""
    return next(place for place in (path, *path.parents) if os.path.lexists(place))
