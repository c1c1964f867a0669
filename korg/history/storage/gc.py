"""Packs a project's store, and erases what no event needs.

The slow part holds no lock that a recorder waits for. A short last part stops writers, takes in
what they did meanwhile, and only then erases.
"""

import fcntl
import os
import re
import shutil
import time
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from korg.durable import TEMP_PREFIX, Lock
from korg.history.project import Project, is_running, is_shared_with_git
from korg.history.read import dropped_seqs
from korg.history.record import await_background, forget_size
from korg.history.sessions import erase_folds
from korg.history.storage.retention import Drop, in_use
from korg.history.storage.roots import Roots
from korg.workspace.git import GitCopies, remove_all
from korg.workspace.objects import (
    ObjectFile,
    Repacking,
    discard_unfinished,
    no_writers,
    object_files,
    packed_size,
    recent_ids,
    repacking,
    trim_recent,
)

# A pack this large, with no garbage and far larger than the rest, is not worth writing again.
_SETTLED_BYTES = 64 << 20
_SPARE_BYTES = 16 << 20
_MARKS = "running/*"
_BLOB = re.compile("[0-9a-f]{64}")


@dataclass(frozen=True)
class Collected:
    """What gc did; by default, nothing. Sizes are the disk that the whole history takes."""

    bytes_before: int | None = None
    bytes_after: int | None = None
    bytes_freed: int = 0
    snapshots_dropped: int = 0
    # The seq of the `SnapshotsDropped`, if one was recorded.
    seq: int | None = None
    # False if the disk had no room for a new pack.
    packed: bool = False
    # With any of these, no snapshot was dropped and no object or blob erased.
    problems: Sequence[str] = ()


def estimate(project: Project, drop: Drop | None = None) -> Collected:
    """Works out what `collect` would do, and changes nothing."""
    store = project.store.path
    before = _size(project)
    plan = _Plan(project, drop, *object_files(store / "objects"))
    while (size := packed_size(plan.roots.store, plan.to_copy()))[1]:
        plan.roots.reach.damaged |= size[1]
    going = [*_dead_files(project), project.path / "trash"]
    going += [*store.glob("staging/*"), *store.glob("packing/*")]
    if not (problems := plan.problems()):
        going += _stray_blobs(project, plan.roots.blobs)
        going += GitCopies(project.store).unneeded(plan.roots.git_copies)
    whole_files = (old for old in plan.replaced() if old.is_pack or old.is_outline)
    files = (file for old in whole_files for file in old.files())
    freed = blocks_of([*going, *files, *store.glob("objects/??")]) - size[0]
    dropped = drop.snapshots if drop and not problems else 0
    return Collected(before, before - freed, max(freed, 0), dropped, None, plan.has_room, problems)


def collect(project: Project, drop: Drop | None = None) -> Collected:
    """Runs gc. If stopped at any point, it has lost nothing but what a recorded drop gave up."""
    store = project.store
    with Lock(store.path / "objects").held():
        before = _size(project)
        # These come first, as they make room without needing any.
        _sweep_dead_files(project)
        await_background(project)
        with project.lock.held():
            discard_unfinished(store)
        with repacking(store) as work:
            plan = _Plan(project, drop, work.found, work.unreadable)
            while damaged := work.copy(plan.to_copy()):
                plan.roots.reach.damaged |= damaged
            await_background(project)
            _catch_up(project, plan.roots)
            with project.lock.held(), no_writers(store.path):
                seq, copied = _commit(project, plan, work)
            work.remove_copied(copied)
        if not (problems := plan.problems()):
            _sweep_blobs(project, plan.roots)
            with project.lock.held():
                plan.roots.catch_up()
                for path in GitCopies(store).unneeded(plan.roots.git_copies):
                    path.unlink()
        if seq:
            erase_folds(project)
        dropped = plan.drop.snapshots if plan.drop and seq else 0
        forget_size(project)
        after, packed = _size(project), plan.has_room
    return Collected(before, after, max(before - after, 0), dropped, seq, packed, problems)


class _Plan:
    """Decides which object files to rewrite or delete. Later files are never touched."""

    def __init__(
        self, project: Project, drop: Drop | None, found: list[ObjectFile], unreadable: list[str]
    ) -> None:
        self.drop, self.found, self._unreadable = drop, found, unreadable
        dropped = dropped_seqs(project.ledger) | (drop.seqs if drop else set())
        self.roots = Roots(project, dropped, {oid for old in found for oid in old.oids})
        since = _running_since(project)
        self.roots.catch_up()
        if drop and drop.kept:
            self.roots.add_snapshot(drop.kept)
        self.roots.add_unnamed(recent_ids(project.store.path, since))
        self.outlined = {old.oids[0] for old in found if old.is_outline}
        self.roots.reach.add_pieces(self.outlined)
        self.has_room = True
        free = shutil.disk_usage(project.path).free - _SPARE_BYTES
        if sum(old.size for old in self.replaced()) > free:
            self.has_room = packed_size(self.roots.store, self.to_copy())[0] <= free

    def problems(self) -> list[str]:
        indexes = (f"The index of {name} is missing or damaged." for name in self._unreadable)
        return [*indexes, *self.roots.problems()]

    def needed(self) -> set[str]:
        """The objects to keep. With any problem that is all, as a missing tree may need any."""
        if self.problems():
            return {oid for old in self.found for oid in old.oids}
        return set(self.roots.reach.paths)

    def replaced(self) -> list[ObjectFile]:
        needed, damaged = self.needed(), self.roots.reach.damaged.keys()
        if not self.has_room:
            return [old for old in self.found if needed.isdisjoint(old.oids)]
        rest, replaced = sum(old.size for old in self.found), []
        for old in sorted(self.found, key=lambda old: -old.size):
            rest -= old.size
            settled = old.size > max(_SETTLED_BYTES, 2 * rest) and needed.issuperset(old.oids)
            stays = old.oids[0] in needed if old.is_outline else settled and not self._has_huge
            if not stays and damaged.isdisjoint(old.oids):
                replaced.append(old)
        return replaced

    @cached_property
    def _has_huge(self) -> bool:
        """Whether a file is yet to be cut. Its pieces may be those of a pack that is settled."""
        reader = self.roots.store.reader()
        return any(reader.is_huge(oid) for old in self.found for oid in old.oids)

    def to_copy(self) -> list[str]:
        needed = self.needed()
        held = dict.fromkeys(oid for old in self.replaced() for oid in old.oids if oid in needed)
        ordered = [oid for oid in self.roots.reach.likeliest_deltas() if oid in held]
        return list(dict.fromkeys([*ordered, *held]))


def _size(project: Project) -> int:
    # The ledger's index has more files while it is open, so it is open for every measurement.
    project.ledger.last()
    return blocks_of([project.path])


def _catch_up(project: Project, roots: Roots) -> int:
    """Adds the roots that came meanwhile, and returns when the oldest running session began.

    Sessions are read before events: one that ends in between has recorded what it needs.
    """
    since = _running_since(project)
    roots.catch_up()
    roots.add_unnamed(recent_ids(project.store.path, since))
    return since


def _commit(project: Project, plan: _Plan, work: Repacking) -> tuple[int | None, list[ObjectFile]]:
    """Swaps the packs. Returns the drop's seq, and the loose objects that are packed too."""
    roots, replaced = plan.roots, plan.replaced()
    since = _catch_up(project, roots)
    if drop := plan.drop:
        spared = drop.seqs & in_use(project, roots.read_through)
        for spared_seq in spared:
            roots.add(project.ledger.event(spared_seq))
        plan.drop = drop = replace(drop, seqs=drop.seqs - spared)
    roots.reach.add_pieces(plan.outlined)
    if not plan.problems():
        late = roots.reach.paths.keys() - work.copied
        held = (oid for old in replaced if not old.is_outline for oid in old.oids)
        roots.reach.damaged |= work.copy(late.intersection(held))
    if work.outlines:
        project.upgrade()
    work.publish()
    seq = None
    if drop and drop.snapshots and not plan.problems():
        seq = project.ledger.append(drop.body().to_draft()).seq
    elif drop and not plan.problems():
        # All that it would have dropped came into use, so no event gives the rest up.
        replaced = [old for old in replaced if work.copied.issuperset(old.oids)]
    uncopied = plan.needed() - work.copied
    going = [old for old in replaced if uncopied.isdisjoint(old.oids)]
    loose = (old for old in going if not (old.is_pack or old.is_outline))
    spare = {old for old in loose if old.oids[0] in work.copied}
    work.remove(old for old in going if old not in spare)
    trim_recent(project.store.path, since)
    return seq, list(spare)


def _sweep_blobs(project: Project, roots: Roots) -> None:
    """Deletes the blobs that no event names, under the lock that their writers hold."""
    if strays := _stray_blobs(project, roots.blobs):
        with project.ledger.lock.held():
            roots.catch_up()
            for blob in strays:
                if blob.name not in roots.blobs:
                    blob.unlink(missing_ok=True)


def _running_since(project: Project) -> int:
    """When the oldest running session began, in nanoseconds; or now."""
    with project.ledger.lock.held():
        began = [mark.stat().st_mtime_ns for mark in project.path.glob(_MARKS) if _is_held(mark)]
        now = time.time_ns()
        # A session from the future means that the clock was set back, and no time can be trusted.
        return min(began, default=now) if max(began, default=now) <= now else 0


def _dead_files(project: Project) -> list[Path]:
    """The worktrees and presence marks of sessions that are not running, and unfinished writes."""
    with project.ledger.lock.held():
        sites = project.path.glob("worktrees/*")
        return [
            *(site for site in sites if not is_running(project, site.name)),
            *(mark for mark in project.path.glob(_MARKS) if not _is_held(mark)),
            *project.path.glob(f"blobs/??/{TEMP_PREFIX}*"),
        ]


def _stray_blobs(project: Project, named: Container[str]) -> list[Path]:
    blobs = project.path.glob("blobs/??/*")
    return [blob for blob in blobs if _BLOB.fullmatch(blob.name) and blob.name not in named]


def _sweep_dead_files(project: Project) -> None:
    """Moves them to the trash under the lock that sessions begin under, then deletes them."""
    trash = project.path / "trash"
    with project.ledger.lock.held():
        for path in _dead_files(project):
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
            status = os.lstat(path)
            total += 0 if is_shared_with_git(path, status) else status.st_blocks * 512
            if os.path.isdir(path) and not os.path.islink(path):
                pending += (f"{path}/{name}" for name in os.listdir(path))
    return total


def _is_held(mark: Path) -> bool:
    """Whether a live session locks its mark. Hold the ledger's lock, so that probes take turns."""
    with open(mark, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
