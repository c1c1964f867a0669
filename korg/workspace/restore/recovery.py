"""Plans how to finish or take back a restore that stopped halfway.

Only paths that the restore set out to change are considered, and only while they are as one of
its two snapshots has them. Anything else is somebody's later work, and stays.
"""

from collections.abc import Container

from korg.errors import Refusal
from korg.workspace.disk import read_entry
from korg.workspace.objects import file_id
from korg.workspace.paths import covers, split
from korg.workspace.restore.disk_view import DiskView, file_of
from korg.workspace.restore.plan import RestorePlan
from korg.workspace.restore.planner import plan_restore
from korg.workspace.scan import UNREADABLE, Folder
from korg.workspace.trees import File, Revision, Snapshot, View, differing, read_meta, with_parents

# Equal to no file that a snapshot holds.
_UNREADABLE = File("", "", 0)


def plan_recovery(
    folder: Folder,
    present: Snapshot,
    leaving: Snapshot,
    wanted: Snapshot,
    written: Container[str] | None = None,
) -> tuple[RestorePlan, list[str]]:
    """Plans the move from `leaving` to `wanted`, and lists the files that stay as later work.

    `written` are the paths that the restore changed, if its process is still there to tell.
    """
    rules = folder.surroundings().rules
    now, source, goal = (View(folder.store, each, rules) for each in (present, leaving, wanted))
    paths = differing(folder.store, source, goal) | differing(folder.store, goal, source)
    recovery = _Recovery(folder, now, source, goal, written)
    # A folder comes before what is in it, and a file goes before a folder takes its name.
    for path in with_parents(paths):
        recovery.move_file(path)
        recovery.move_folder(path)
    revision = recovery.revision
    if written is None:
        revision.repositories = goal.meta.repositories_lost(source.meta)
    # A file cannot take the place of a folder that holds later work.
    for path in filter(recovery.disk.is_folder, revision.clashes()):
        revision.files.pop(path, None)
        recovery.edited.append(path)
    return plan_restore(folder, present, revision.snapshot(), partly=True), sorted(recovery.edited)


def is_restored(folder: Folder, before: Snapshot, target: Snapshot, after: Snapshot) -> bool:
    """Whether `after` holds just what a restore from `before` to `target` leaves.

    That includes files which `before` left out, and which the target's ignore rules let in.
    """
    try:
        rest = plan_restore(folder, after, target, partly=True)
    except Refusal:
        return False
    left_out = read_meta(folder.store, before).left_out()
    skipped = read_meta(folder.store, after).skipped
    # What could not be read just now is missing from `after`, although the restore wrote it.
    if any(why == UNREADABLE and not covers(left_out, path) for path, why in skipped.items()):
        return False
    return all(covers(left_out, p) and (rest.deletes(p) or p.endswith("/")) for p in rest.paths)


class _Recovery:
    def __init__(
        self, folder: Folder, now: View, source: View, goal: View, written: Container[str] | None
    ) -> None:
        self.disk, self.revision = DiskView(folder.root), Revision(folder.store, now)
        self.edited: list[str] = []
        self._source, self._goal, self._written = source, goal, written

    def move_file(self, path: str) -> None:
        source, goal = self._source, self._goal
        was, wanted = source.file(path), goal.file(path)
        if was == wanted or source.spares(path, goal) or goal.spares(path, source):
            return
        found = self._file(path)
        # A file that is already as wanted is named too, so that the plan finds its staged copy.
        if found != wanted and not (found == was and self._may_change(path)):
            self.edited.append(path)
        elif wanted:
            self.revision.put(path, wanted, goal, private=bool(goal.private.file(path)))
        elif not self.disk.is_folder(path):
            self.revision.remove(path)

    def move_folder(self, path: str) -> None:
        goal, found = self._goal, self.disk.folder_permissions(path)
        was, wanted = self._source.folder(path), goal.folder(path)
        if wanted is None and goal.hides(path, is_folder=True) and not goal.displaces(path):
            return
        # While it writes, a restore keeps new and read-only folders open to their owner.
        opened = {(bits or 0) & 0o777 | 0o700 for bits in (was, wanted) if not (bits or 0) & 0o200}
        ours = found == was or (found is not None and found & 0o777 in opened)
        blocked = self.disk.is_file(path) and self.revision.files.get(path, True)
        if ours and found != wanted and self._may_change(path, "/") and not blocked:
            self.revision.set_folder(path, wanted)

    def _may_change(self, path: str, ending: str = "") -> bool:
        """Nothing comes back in a folder that somebody has deleted."""
        above = split(path)[0]
        has_place = not above or self.disk.is_folder(above) or self.revision.folder(above)
        return bool(has_place) and (self._written is None or path + ending in self._written)

    def _file(self, path: str) -> File | None:
        now = self.revision.present
        if now.file(path) or not (covers(now.left_out, path) and self.disk.is_file(path)):
            return now.file(path)
        try:
            return file_of(*read_entry(self.disk.root / path, file_id))
        except OSError:
            return _UNREADABLE
