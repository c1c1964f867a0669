"""Takes changes out of the present by three-way merge, with all that a snapshot holds."""

from msgspec import Struct

from korg.workspace.disk import read_entry, size_and_time
from korg.workspace.objects import LINK, Store, TreeEntry
from korg.workspace.paths import covers
from korg.workspace.rebuildable import is_shipped_script, output_folder
from korg.workspace.restore.builds import Builds
from korg.workspace.restore.disk_view import DiskView, file_of, losses, vanished
from korg.workspace.restore.plan import refusal
from korg.workspace.scan import Folder
from korg.workspace.trees import (
    File,
    Revision,
    Snapshot,
    View,
    differing,
    find_moves,
    is_forgotten,
    merge_file,
    with_parents,
)


class Clash(Struct, frozen=True):
    """A file in which a change cannot be taken back, because of later work."""

    # As the file is named now.
    path: str
    reason: str
    # The blobs that the change found and left, where it is lines that clash.
    blobs: tuple[str, str] | None = None


class Reversal:
    """Call `take_back` for each change, the newest first. Nothing in the folder changes."""

    def __init__(self, folder: Folder, present: Snapshot) -> None:
        self._folder, self._store = folder, folder.store
        self._rules, self._disk = folder.surroundings().rules, DiskView(folder.root)
        self.revision = Revision(folder.store, self._view(present))
        self._builds = Builds(folder.root, self._store, present)
        # Paths in which later edits stay.
        self.merged: set[str] = set()
        # Paths left alone, because a snapshot that the merge needs left them out, or a build
        # has written them since.
        self.kept: set[str] = set()
        # Paths that a change deleted, and that no snapshot held.
        self.vanished: set[str] = set()
        # Those that no tool rebuilds, and those that it changed, each with why none held it.
        self.lost: dict[str, str] = {}
        # Paths left alone, because a version that their merge needs was forgotten.
        self.forgotten: set[str] = set()

    def take_back(
        self, before: Snapshot, after: Snapshot, intended: Snapshot | None
    ) -> list[Clash]:
        """Takes one change back. A restore's `intended` also holds the ignored files it wrote."""
        old, new = self._view(before), self._view(after)
        written = self._view(intended) if intended else new
        self.revision.repositories |= old.meta.repositories_lost(new.meta)
        paths = with_parents(differing(self._store, new, old))
        sides = {}
        for path in paths:
            found, left = old.file(path), new.file(path)
            if not left and covers(new.left_out, path):
                left = written.file(path)
            if found == left:
                continue
            # Its folder may have gone out of sight in the same change that deleted it.
            is_gone = _unseen(new, path) and not self._disk.status(path)
            if found and not left and (is_gone or path in new.meta.skipped):
                self._take_back_skipped(old, new, path, found)
            elif (not found and _unseen(old, path)) or (not left and _unseen(new, path)):
                self.kept.add(path)
            else:
                sides[path] = found, left
        for path in self._built_again(new, sides):
            del sides[path]
            self.kept.add(path)
        clashes = self._take_back_files(old, new, sides)
        for path in paths:
            self._take_back_folder(old, new, path)
        if old.left_out - new.left_out:
            gone = vanished(self._folder.root, old.meta, new.meta)
            self.vanished.update(p for p in gone if not (covers(new.left_out, p) or new.file(p)))
        if before.meta != after.meta:
            # What this change made, a later one may lose.
            for path in new.left_out - old.left_out:
                if not old.file(path):
                    self.lost.pop(path, None)
            self.lost |= losses(self._store, self._folder.root, before, after)
        return clashes

    def _built_again(
        self, new: View, sides: dict[str, tuple[File | None, File | None]]
    ) -> list[str]:
        """The output of a change that a later build took over, also where it left the bytes."""
        output = [
            path
            for path in sides
            if output_folder(path) and new.private.file(path) and self._builds.wrote(path)
        ]
        changed = (path for path in output if self.revision.file(path) not in sides[path])
        built = [path for path in changed if not self._is_mergeable_script(path, *sides[path])]
        return self._builds.written_with(built, output)

    def _is_mergeable_script(self, path: str, found: File | None, left: File | None) -> bool:
        """Only its place says that a build wrote it, so a merge is safer than leaving it."""
        if not (is_shipped_script(path) and found and left and (now := self.revision.file(path))):
            return False
        is_held = not any(is_forgotten(self._store, file.oid) for file in (found, left, now))
        return is_held and bool(merged_back(self._store, found, left, now))

    def _take_back_skipped(self, old: View, new: View, path: str, found: File) -> None:
        """The change left a file that was not stored. It is replaced unless it changed since."""
        stamp = new.meta.stamps.get(path)
        if not self._disk.status(path) or (
            stamp and stamp == size_and_time(self._disk.root / path)
        ):
            self.revision.put(path, found, old, private=bool(old.private.file(path)))
            self.lost.pop(path, None)
        elif self.revision.file(path) != found:
            self.lost[path] = new.meta.skipped[path]

    def _view(self, snapshot: Snapshot) -> View:
        return View(self._store, snapshot, self._rules)

    def _take_back_files(
        self, old: View, new: View, sides: dict[str, tuple[File | None, File | None]]
    ) -> list[Clash]:
        places = self._moved_since(new, {p: left for p, (_, left) in sides.items() if left})
        deleted = {p: found for p, (found, left) in sides.items() if found and not left}
        added = {p: left for p, (found, left) in sides.items() if left and not found}
        edited = any(self.revision.file(places.get(p, p)) != file for p, file in added.items())
        # A file that the change moved goes back to its old name, with what was edited since.
        moved = find_moves(self._store, deleted, added) if edited else {}
        homes = {there: home for home, there in moved.items() if not self._now(home)}
        returning = set(homes.values())
        clashes = []
        for path, (found, left) in sides.items():
            place = places.get(path, path)
            if path not in returning:
                home = homes.get(path)
                found = deleted[home] if home else found
                private = bool(old.private.file(home or path) or new.private.file(path))
                clashes.append(self._merge(old, found, left, place, home or place, private))
        return list(filter(None, clashes))

    def _moved_since(self, then: View, files: dict[str, File]) -> dict[str, str]:
        revision = self.revision
        gone = {p: file for p, file in files.items() if not (revision.file(p) or self._hidden(p))}
        if not gone:
            return {}
        paths = {*differing(self._store, then, revision.present), *revision.files}
        new = {p: revision.file(p) for p in paths if not (then.file(p) or _unseen(then, p))}
        return find_moves(self._store, gone, {path: file for path, file in new.items() if file})

    def _merge(
        self, old: View, found: File | None, left: File | None, path: str, home: str, private: bool
    ) -> Clash | None:
        """Merge the file that is at `path` now, and put the result at `home`."""
        if not found and self._hidden(path):
            self.kept.add(path)
            return None
        now = self._now(path)
        if now in (left, found):
            result = found
        elif any(is_forgotten(self._store, file.oid) for file in (found, left, now) if file):
            self.forgotten.add(path)
            return None
        elif (
            private
            and self._builds.wrote(path)
            and not self._is_mergeable_script(path, found, left)
        ):
            self.kept.add(path)
            return None
        elif not (found and left and now):
            reason = "deleted" if not now else "changed" if left else "made again"
            return Clash(path, f"it was {reason} since")
        else:
            if not (result := merged_back(self._store, found, left, now)):
                lines = LINK not in (found.mode, left.mode, now.mode)
                return Clash(path, "it was changed since", (found.oid, left.oid) if lines else None)
            self.merged.add(home)
        if result and (result != now or home != path):
            private |= self._hidden(home) or bool(self.revision.present.private.file(path))
            self.revision.put(home, result, old, private=private)
        if now and (home != path or not result):
            self.revision.remove(path)
        return None

    def _take_back_folder(self, old: View, new: View, path: str) -> None:
        found, left, now = old.folder(path), new.folder(path), self.revision.folder(path)
        if found == left or any(covers(view.left_out, f"{path}/") for view in (old, new)):
            return
        if found is None or now == left:
            self.revision.set_folder(path, found)
        elif left is not None and now is not None:
            self.revision.set_folder(path, _bits(found, left, now))

    def _hidden(self, path: str) -> bool:
        """Whether a file is at `path` that the present leaves out."""
        revision = self.revision
        unknown = path not in revision.files and not revision.present.file(path)
        return unknown and covers(revision.present.left_out, path) and self._disk.is_file(path)

    def _now(self, path: str) -> File | None:
        if not self._hidden(path):
            return self.revision.file(path)
        limit = self._folder.settings.max_file_mb << 20
        with self._store.batch() as batch:
            try:
                return file_of(*read_entry(self._folder.root / path, batch.add_file, limit=limit))
            except OSError as error:
                problem = "korg cannot store the file that is there now"
                raise refusal(path, problem, "Move it out of the way, and try again.") from error


def merged_back(store: Store, found: File, left: File, now: File) -> File | None:
    """`now` without the change from `found` to `left`, or None if later edits clash with it."""
    entry, clean = merge_file(store, *(TreeEntry(*file[:2]) for file in (left, now, found)))
    permissions = _bits(found.permissions, left.permissions, now.permissions)
    return File(*entry, permissions) if clean and entry else None


def _unseen(view: View, path: str) -> bool:
    """Whether a file may have been at `path` though the snapshot does not hold it."""
    return covers(view.left_out, path) and path not in view.meta.absent


def _bits(found: int, left: int, now: int) -> int:
    """The permissions of `now`, with the bits that the change flipped as it found them."""
    flipped = found ^ left
    return now & ~flipped | found & flipped
