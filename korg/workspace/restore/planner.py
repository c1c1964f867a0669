"""Decides the steps that turn the folder into a snapshot, or refuses."""

import os
from contextlib import suppress
from dataclasses import replace

from korg.errors import Refusal
from korg.spelling import folding_at
from korg.workspace.disk import NotStorable, is_database, read_entry
from korg.workspace.objects import BadObject, ObjectBatch, Store, map_little
from korg.workspace.paths import covers, join, parents, split
from korg.workspace.rebuildable import FINDER_FILE, is_noise
from korg.workspace.restore.collisions import without_collisions
from korg.workspace.restore.disk_view import DiskView, file_of, vanished
from korg.workspace.restore.plan import (
    ROOT,
    Outdated,
    RestorePlan,
    Work,
    refusal,
    taken_for,
    temp_path,
)
from korg.workspace.restore.repositories import plan_repositories
from korg.workspace.scan import LEFTOVER, Folder
from korg.workspace.sqlite import MAGIC, SIDECARS, database_of
from korg.workspace.trees import (
    File,
    Snapshot,
    View,
    change_of,
    differing,
    is_forgotten,
    write_snapshot,
)

_MOVE_IT = "Move it out of the way, and try again."
# A plan of more paths reads all over the packs, and needs the memory for itself.
_MANY_PATHS = 5000


class Planner:
    """Compares two snapshots and the disk, path by path."""

    def __init__(self, folder: Folder, present: View, target: View, partly: bool) -> None:
        self.present, self.target = present, target
        self.disk = DiskView(folder.root)
        self.work = Work(new_root=folder.is_gone())
        self.kept: set[str] = set()
        self.forgotten: list[str] = []
        self.in_worktrees: dict[str, list[str]] = {}
        self._partly, self._folding = partly, folding_at(folder.root)
        self._store = folder.store
        self._barred = folder.barred()
        self._worktrees = folder.worktrees()

    def run(self, batch: ObjectBatch) -> None:
        """Fill in `work`. The bytes of each file that it replaces or removes go into `batch`."""
        paths = set(differing(self._store, self.present, self.target))
        if len(paths) > _MANY_PATHS:
            map_little()
        if self._worktrees:
            # A snapshot from before a worktree was made, or of an earlier korg, may hold its paths.
            for path in sorted(paths):
                if roots := self._worktrees.intersection([*parents(path), path]):
                    paths.remove(path)
                    if self.target.file(path):
                        self.in_worktrees.setdefault(min(roots), []).append(path)
        folders = {up for path in paths for up in parents(path)} | paths
        for path in sorted(paths):
            self._plan_file(path, batch)
        for path in sorted(folders):
            self._plan_wanted_folder(path, batch)
        self._plan_other_spellings(batch)
        self._plan_litter(paths)
        for path in sorted(set(map(database_of, self.work.files)) | self.work.files.keys()):
            self._plan_database_in_use(path, batch)
        for path in sorted(folders, reverse=True):
            self._plan_unwanted_folder(path)
        for path, (_, wanted) in list(self.work.files.items()):
            if wanted:
                # What cannot be read back is refused before anything changes.
                if self._store.head(wanted.oid, len(MAGIC), check=True) == MAGIC:
                    self._plan_wanted_database(path, batch)
                self._clear_folder(self.disk.occupant(path))
        for path in self.work.new_folders:
            if (
                self.disk.is_folder(other := self.disk.occupant(path))
                and other not in self.work.old_folders
            ):
                self.work.respelled[path] = other
        self._check_access()

    def _plan_file(self, path: str, batch: ObjectBatch) -> None:
        known, wanted = self.present.file(path), self.target.file(path)
        if known == wanted:
            return
        if not wanted and self.target.spares(path, self.present):
            self.kept.add(path)
        elif wanted and self._partly and is_forgotten(self._store, wanted.oid):
            self.forgotten.append(path)
        elif (found := self._save(path, batch)) != wanted:
            self.work.files[path] = found, wanted

    def _save(self, path: str, batch: ObjectBatch) -> File | None:
        """Store the file at `path` afresh: that also mends a damaged copy in the store."""
        self._check_allowed(path)
        found = None
        if self.disk.is_file(path) and not self._is_part_of_database(path):
            try:
                found = file_of(*read_entry(self.disk.root / path, batch.add_file))
            except NotStorable as error:
                raise refusal(path, f"a {error} is in its place", _MOVE_IT) from error
        known = self.present.file(path)
        if found != known and (known or not covers(self.present.left_out, path)):
            raise Outdated(path)
        return found

    def _plan_other_spellings(self, batch: ObjectBatch) -> None:
        """A file that the disk finds by a wanted name is in its place, so it is stored and goes."""
        work = self.work
        for path in [*(path for path, (_, new) in work.files.items() if new), *work.new_folders]:
            other = self.disk.occupant(path)
            if other not in work.files and self.disk.is_file(other):
                work.files[other] = self._save(other, batch), None
                self.kept.discard(other)

    def _sidecars(self, path: str) -> list[str]:
        found = (self.disk.occupant(path + ending) for ending in SIDECARS)
        return list(filter(self.disk.is_file, found))

    def _is_part_of_database(self, path: str) -> bool:
        return path != database_of(path) and is_database(self.disk.root / database_of(path))

    def _plan_database_in_use(self, path: str, batch: ObjectBatch) -> None:
        """The sidecar files of a database go with it. The stored copy has their rows."""
        # Sidecars are asked for last, as the view remembers each path that it does not find.
        if (
            self.disk.is_file(path)
            and is_database(self.disk.root / path)
            and (sidecars := self._sidecars(path))
        ):
            if path not in self.work.files:
                self.work.files[path] = (found := self._save(path, batch)), found
            self.work.litter.update(sidecars)
            self.work.in_use.add(path)
            self.work.databases.add(path)

    def _plan_wanted_database(self, path: str, batch: ObjectBatch) -> None:
        """SQLite would replay a stale log over the restored file, so that is stored and removed."""
        work = self.work
        work.databases.add(path)
        for sidecar in self._sidecars(path):
            # An older snapshot may hold a database's own log as a file.
            is_own = self.target.file(sidecar) and not self.target.meta.protects_ignored
            if sidecar not in work.litter and not is_own:
                work.files[sidecar] = self._save(sidecar, batch), None
                self.kept.discard(sidecar)

    def _check_allowed(self, path: str) -> None:
        for step in (*parents(path), path):
            if self._barred and self.disk.occupant(step) in self._barred:
                raise refusal(path, "korg keeps its own data there", "Move KORG_HOME elsewhere.")
            if self._folding and self._folding(split(step)[1]) == ".git":
                raise refusal(path, taken_for(".git"), "Pick another step.")

    def _plan_wanted_folder(self, path: str, batch: ObjectBatch) -> None:
        wanted = self.target.folder(path)
        if wanted is None or wanted == self.disk.folder_permissions(path):
            return
        self._check_allowed(path)
        self.work.folder_permissions[path] = wanted
        if not self.disk.is_folder(path):
            self.work.new_folders.add(path)
        if self.disk.is_file(path) and path not in self.work.files:
            self.work.files[path] = self._save(path, batch), None

    def _plan_litter(self, paths: set[str]) -> None:
        leftovers = [path for path, why in self.present.meta.skipped.items() if why == LEFTOVER]
        hidden = [temp_path(path) for path in paths if covers(self.present.left_out, path)]
        self.work.litter.update(filter(self.disk.is_file, leftovers + hidden))
        for path in self.work.files:
            if path.endswith(".py"):
                with suppress(PermissionError):
                    self.work.litter.update(self._bytecode(path))

    def _bytecode(self, source: str) -> list[str]:
        """Python takes these for current if the source has the same size and second."""
        folder, name = split(source)
        caches = join(folder, "__pycache__")
        return [
            path
            for path in self.disk.children(caches)
            if path.startswith(join(caches, name.removesuffix("py")))
            and path.endswith(".pyc")
            and covers(self.present.meta.ignored, path)
            and self.disk.is_file(path)
            and not self.target.file(path)
            and os.access(self.disk.root / caches, os.W_OK)
        ]

    def _plan_unwanted_folder(self, path: str) -> None:
        if self.target.folder(path) is not None or not self.disk.is_folder(path):
            return
        if self.present.folder(path) is None and f"{path}/" not in self.target.meta.absent:
            return
        # A folder of private files goes with them, if the target would have seen them.
        seen = self.present.private.listing(path) and not self.target.hides_private(f"{path}/")
        if not seen and self.target.hides(path, is_folder=True):
            return
        caches = join(path, "__pycache__")
        stale = self.disk.is_folder(caches) and any(
            split(litter)[0] == caches for litter in self.work.litter
        )
        going = {caches} if stale and not self._staying(caches) else set()
        if (staying := set(self._staying(path)) - going) <= self._finder_file(path):
            self.work.litter |= staying
            self.work.old_folders |= {path, *going}

    def _finder_file(self, folder: str) -> set[str]:
        """Finder's note on a folder goes with the folder, unless a snapshot holds it."""
        path = join(folder, FINDER_FILE)
        is_litter = self.disk.is_file(path) and path in self.present.meta.ignored
        return {path} if is_litter and not self.target.file(path) else set()

    def _staying(self, folder: str) -> list[str]:
        work = self.work
        return [
            path
            for path in self.disk.children(folder)
            if not (path in work.files or path in work.litter or path in work.old_folders)
        ]

    def _clear_folder(self, path: str) -> None:
        """A file is wanted at `path`, so a folder there must go with all that is in it."""
        pending = [path] if self.disk.is_folder(path) else []
        while pending:
            folder = pending.pop()
            self.work.old_folders.add(folder)
            self.work.litter |= self._finder_file(folder)
            for inner in self._staying(folder):
                if self.present.folder(inner) is None:
                    problem = f"a folder is in its place, and korg has no copy of {inner!r} in it"
                    raise refusal(path, problem, _MOVE_IT)
                pending.append(inner)

    def _check_access(self) -> None:
        """A read-only folder of the user's own is opened up for a moment; no other is."""
        if self.work.new_root:
            above = next(folder for folder in self.disk.root.parents if folder.exists())
            if not os.access(above, os.W_OK):
                raise refusal("", f"you may not make a folder in {above}", "Check its permissions.")
        for path in self.work.altered_folders():
            status = self.disk.status(path)
            if status is None or path in self.work.new_folders:
                continue
            place = self.disk.root / path
            ours = bool(path) and os.geteuid() in (0, status.st_uid)
            if ours:
                allowed = not os.statvfs(place).f_flag & os.ST_RDONLY and os.access(place, os.R_OK)
            else:
                allowed = path not in self.work.folder_permissions and os.access(place, os.W_OK)
            if not allowed:
                raise refusal(path, "you may not change this folder", "Check its permissions.")


def plan_restore(
    folder: Folder, present: Snapshot, target: Snapshot, *, partly: bool = False
) -> RestorePlan:
    """Plans the restore without changing the folder. Refuses if it cannot be done whole.

    With `partly`, a path whose version was forgotten, or whose name this disk takes for another's,
    stays as it is, and the rest is restored.
    """
    store, rules = folder.store, folder.surroundings().rules
    try:
        now = View(store, present, rules)
        wanted, collisions = without_collisions(store, now, View(store, target, rules), rules)
        if collisions and not partly:
            path = min(collisions)
            raise refusal(path, collisions[path], "Use a folder on a disk that tells them apart.")
        with store.batch() as batch:
            try:
                planner = Planner(folder, now, wanted, partly)
                planner.run(batch)
            except OSError as error:
                if not str(error.filename).startswith(f"{folder.root}/"):
                    raise
                path = os.path.relpath(error.filename, folder.root)
                raise refusal(path, str(error.strerror), "Check its permissions.") from error
        repositories = plan_repositories(folder, now.meta, wanted.meta)
        plan = _described(planner, _way_back(store, planner))
        return replace(plan, repositories=repositories, collisions=collisions)
    except BadObject as error:
        folder.distrust_store()
        raise Refusal(error.message, error.hint) from error


def _way_back(store: Store, planner: Planner) -> Snapshot:
    """The present, with what else it takes to undo the restore exactly."""
    present, work, disk = planner.present, planner.work, planner.disk
    saved = {path: old for path, (old, _) in work.files.items() if old and not present.file(path)}
    absent = {path for path, (old, _) in work.files.items() if not old and present.hides(path)}
    absent |= {f"{path}/" for path in work.new_folders if present.hides(path, is_folder=True)}
    altered = {*work.folder_permissions, *work.old_folders, *work.respelled.values(), *saved}
    folders = {
        path: permissions
        for path in altered.union(*map(parents, altered))
        if (permissions := disk.folder_permissions(path)) is not None
        and present.folder(path) is None
        and not path.endswith("__pycache__")
    }
    if not (saved or absent or folders):
        return present.snapshot
    entries = {path: (file.mode, file.oid) for path, file in saved.items()}
    files = store.edited(present.private.oid, entries)
    old = present.meta
    exceptions = {**old.permissions.exceptions, **folders}
    exceptions |= {path: file.permissions for path, file in saved.items()}
    meta = old.revised(exceptions, old.empty_folders.union(folders), absent)
    return write_snapshot(store, present.snapshot.tree, files, meta)


def _described(planner: Planner, way_back: Snapshot) -> RestorePlan:
    present, target, work = planner.present, planner.target, planner.work
    changes, private, adjusted = [], [], []
    for path, (old, new) in sorted(work.files.items()):
        before, after = present.tree.file(path), target.tree.file(path)
        if old and new and (old.mode, old.oid) == (new.mode, new.oid):
            adjusted.append(path)
            continue
        if after or (before and not new):
            changes.append(change_of(path, before, after))
        if (old and not before) or (new and not after):
            private.append(path)
    # A folder that comes or goes with its files needs no mention of its own.
    implied = {up for path in work.files for up in parents(path)}
    implied &= work.new_folders | work.old_folders
    folders = (work.folder_permissions.keys() | work.old_folders) - implied
    adjusted += [f"{path}/" for path in folders if not is_noise(path) or target.folder(path)]
    adjusted += [f"{path}/" for path in work.respelled.values()]
    adjusted += [ROOT] if work.new_root else []
    adjusted += [
        path for path in work.litter if not path.endswith((".pyc", FINDER_FILE, *SIDECARS))
    ]
    newly_left_out = {
        path
        for path in present.left_out - work.files.keys() - work.litter
        if not (is_noise(path) or covers(target.left_out, path) or _holds(target, path))
    }
    gone = vanished(planner.disk.root, target.meta, present.meta)
    return RestorePlan(
        way_back,
        target.snapshot,
        changes,
        private,
        sorted(adjusted),
        sorted(planner.kept | newly_left_out),
        [path for path in gone if not _holds(target, path)],
        work,
        planner.forgotten,
        in_worktrees=planner.in_worktrees,
    )


def _holds(view: View, path: str) -> bool:
    return bool(view.file(path)) or view.folder(path.removesuffix("/")) is not None
