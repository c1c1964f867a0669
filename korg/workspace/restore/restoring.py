"""Plans how to put a folder back to a snapshot, and carries the plan out."""

import os
from dataclasses import replace

from korg.errors import Refusal
from korg.workspace.objects import BadObject, Store
from korg.workspace.paths import covers, parents
from korg.workspace.restore.disk_view import is_noise, vanished
from korg.workspace.restore.plan import ROOT, RestorePlan, refusal
from korg.workspace.restore.planner import Planner
from korg.workspace.restore.writer import Writer
from korg.workspace.scan import Folder
from korg.workspace.trees import Snapshot, View, change_of, read_meta, write_meta, write_private


def plan_restore(folder: Folder, present: Snapshot, target: Snapshot) -> RestorePlan:
    """Plans the restore without changing the folder. Refuses if it cannot be done whole."""
    store, rules = folder.store, folder.surroundings().rules
    try:
        views = View(store, present, rules), View(store, target, rules)
        with store.batch() as batch:
            try:
                planner = Planner(folder, *views)
                planner.run(batch)
            except OSError as error:
                if not str(error.filename).startswith(f"{folder.root}/"):
                    raise
                path = os.path.relpath(error.filename, folder.root)
                raise refusal(path, str(error.strerror), "Check its permissions.") from error
        return _described(planner, _way_back(store, planner))
    except BadObject as error:
        folder.distrust_store()
        raise Refusal(error.message, error.hint) from error


def restore(folder: Folder, plan: RestorePlan, written: set[str] | None = None) -> None:
    """Carries `plan` out, durably. `written` gets each path that changes; folders end in "/".

    A Refusal means that nothing was changed. After any other KorgError, or a crash, each file is
    whole, old or new, and `plan_recovery` finishes or undoes the work.
    """
    Writer(folder, plan.work, set() if written is None else written).run()


def is_restored(folder: Folder, before: Snapshot, target: Snapshot, after: Snapshot) -> bool:
    """Whether `after` holds just what a restore from `before` to `target` leaves.

    That includes files which `before` left out, and which the target's ignore rules let in.
    """
    try:
        rest = plan_restore(folder, after, target)
    except Refusal:
        return False
    meta = read_meta(folder.store, before)
    left_out = meta.ignored | meta.skipped.keys()
    return all(covers(left_out, p) and (rest.deletes(p) or p.endswith("/")) for p in rest.paths)


def _way_back(store: Store, planner: Planner) -> Snapshot:
    """The present, with what else it takes to undo the restore exactly."""
    present, work, disk = planner.present, planner.work, planner.disk
    saved = {path: old for path, (old, _) in work.files.items() if old and not present.file(path)}
    absent = {path for path, (old, _) in work.files.items() if not old and present.hides(path)}
    absent |= {f"{path}/" for path in work.new_folders if present.hides(path, is_folder=True)}
    altered = {*work.folder_permissions, *work.old_folders, *saved}
    folders = {
        path: permissions
        for path in altered.union(*map(parents, altered))
        if (permissions := disk.folder_permissions(path)) is not None
        and present.folder(path) is None
        and not path.endswith("__pycache__")
    }
    if not (saved or absent or folders):
        return present.snapshot
    files = store.edited(
        present.private.oid, {path: (file.mode, file.oid) for path, file in saved.items()}
    )
    old = present.meta
    exceptions = {**old.permissions.exceptions, **folders}
    exceptions |= {path: file.permissions for path, file in saved.items()}
    meta = replace(
        old,
        permissions=replace(old.permissions, exceptions=exceptions),
        empty_folders=old.empty_folders.union(folders),
        absent=frozenset(absent),
    )
    with store.batch() as batch:
        parts = write_private(store, batch, files), write_meta(batch, meta)
    return Snapshot(present.snapshot.tree, *parts)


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
    adjusted += [ROOT] if work.new_root else []
    adjusted += [path for path in work.litter if not path.endswith(".pyc")]
    gone = vanished(planner.disk.root, target.meta, present.meta)
    return RestorePlan(
        way_back,
        target.snapshot,
        changes,
        private,
        sorted(adjusted),
        sorted(planner.kept | _newly_left_out(planner)),
        [path for path in gone if not _holds(target, path)],
        work,
    )


def _newly_left_out(planner: Planner) -> set[str]:
    target, work = planner.target, planner.work
    return {
        path
        for path in planner.present.left_out
        if not (is_noise(path) or covers(target.left_out, path) or _holds(target, path))
        and path not in work.files
        and path not in work.litter
    }


def _holds(view: View, path: str) -> bool:
    return bool(view.file(path)) or view.folder(path.removesuffix("/")) is not None
