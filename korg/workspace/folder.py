"""A folder on disk, and taking its snapshot."""

import os
import stat
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from korg.home import korg_home
from korg.settings import SnapshotSettings
from korg.workspace.budget import BYTES_PER_FILE, Budget
from korg.workspace.cache import Cache, Listing, Seen, load_cache, save_cache
from korg.workspace.database import Batch, unwritable
from korg.workspace.disk import GONE, NotStorable, git_mode, is_missing, read_entry, stamp
from korg.workspace.ignore import Include
from korg.workspace.meta import Meta, Permissions, write_meta, write_private
from korg.workspace.objects import EMPTY_TREE, FOLDER, LINK, encode_tree, object_id
from korg.workspace.scan import Scan, Visit
from korg.workspace.snapshot import Snapshot
from korg.workspace.store import Store
from korg.workspace.surroundings import Surroundings, surroundings_of

Progress = Callable[[int, int], None]

_SECOND = 10**9
_NO_TREES = EMPTY_TREE, EMPTY_TREE
# What a budget sets aside for the trees above the files, the meta part and the snapshot's event.
_BYTES_PER_SNAPSHOT = 64 << 10


class Folder:
    """Callers hold the project's lock around a snapshot or a restore."""

    def __init__(
        self,
        root: Path,
        store: Store,
        settings: SnapshotSettings,
        cache: Path | None = None,
        *,
        restorable: bool = False,
    ) -> None:
        """A `restorable` folder counts as empty while it is deleted. Any other must exist."""
        self.root = root.resolve()
        self.store = store
        self.settings = settings
        self._restorable = restorable
        self._cache_file = cache
        self._cache: Cache | None = None

    def surroundings(self) -> Surroundings:
        return surroundings_of(self.root)

    def is_gone(self) -> bool:
        return self._restorable and is_missing(self.root)

    def barred(self) -> set[str]:
        """korg's own paths that lie in this folder. They are never read or written."""
        own = (path.resolve() for path in (korg_home(), self.store.path, self._cache_file) if path)
        return {str(path.relative_to(self.root)) for path in own if self.root in path.parents}

    def snapshot(self, progress: Progress | None = None, budget: Budget | None = None) -> Snapshot:
        """Store the folder as it is. `progress` hears the files read, and how many there are."""
        budget = budget or Budget()
        budget.spend(_BYTES_PER_SNAPSHOT)
        known, outside = self._known(), self.surroundings()
        scan = Scan(self.root, Include(self.settings.include), self.barred(), known)
        if not self.is_gone():
            scan.walk(outside, budget)
        self._charge(scan, budget)
        with self.store.batch() as batch:
            self._read_files(scan, batch, progress, budget)
            tree, private = _write_trees(scan, batch)
            if tree == EMPTY_TREE:
                batch.add("tree", b"")
            meta = Meta(
                frozenset(map(os.fsdecode, scan.ignored)),
                {os.fsdecode(path): reason for path, reason in scan.skipped.items()},
                *_permissions_and_empty_folders(scan),
                outside.refs(),
                self.settings.include,
            )
            parts = write_private(self.store, batch, private), write_meta(batch, meta)
        self._remember(scan)
        return Snapshot(tree, *parts)

    def distrust_store(self) -> None:
        """Make the next snapshot read every file, which mends damaged copies of them."""
        self._cache = Cache()
        if self._cache_file:
            save_cache(self._cache_file, self._cache)

    def _known(self) -> Cache:
        known = self._cache or (load_cache(self._cache_file) if self._cache_file else Cache())
        try:
            known.forget_lost(self.store)
        except OSError as error:
            raise unwritable(self.store.path, error) from error
        return known

    def _remember(self, scan: Scan) -> None:
        listings = {visit.path: visit.listing for visit in scan.visits}
        self._cache = Cache(listings, scan.indexes, self.store.inventory())
        if self._cache_file and self._cache != scan.known:
            save_cache(self._cache_file, self._cache)

    def _charge(self, scan: Scan, budget: Budget) -> None:
        """Raises before anything is written. Files are weighed only if their sizes do not fit."""
        paths = [visit.path + name for visit in scan.visits for name, *_ in visit.unread]
        # Deflating makes random bytes a little longer.
        most = scan.unread_bytes + scan.unread_bytes // 1000 + len(paths) * BYTES_PER_FILE
        if budget.spent + most <= budget.room:
            budget.spend(most)
            return
        stored, seen = self.store.reader(), set()
        for path in paths:
            budget.check_time()
            try:
                data, _ = read_entry(scan.root + path, limit=self.settings.max_file_mb << 20)
            except OSError:
                continue
            oid = object_id("blob", data)
            is_new = oid not in seen and not stored.has(oid)
            seen.add(oid)
            budget.spend(BYTES_PER_FILE + (len(zlib.compress(data, 1)) if is_new else 0))

    def _read_files(
        self, scan: Scan, batch: Batch, progress: Progress | None, budget: Budget
    ) -> None:
        limit = self.settings.max_file_mb << 20
        unread = [(visit, *file) for visit in scan.visits for file in visit.unread]
        for done, (visit, name, private, matched) in enumerate(unread, 1):
            budget.check_time()
            path, now = visit.path + name, time.time_ns()
            try:
                data, status = read_entry(scan.root + path, limit=limit)
            except GONE:
                pass
            except OSError as error:
                scan.skipped[path] = str(error) if isinstance(error, NotStorable) else "unreadable"
            else:
                oid, settled = batch.add("blob", data), _settled(status, now)
                visit.listing.files[name] = Seen(stamp(status), oid, private, matched, settled)
            if progress:
                progress(done, len(unread))


def _settled(status: os.stat_result, now: int) -> bool:
    """Whether any write after `now` must change the stamp, however coarse the disk's clock."""
    tick = _SECOND // 20 if status.st_ctime_ns % _SECOND else 3 * _SECOND
    return status.st_ctime_ns + tick < now


def _write_trees(scan: Scan, batch: Batch) -> tuple[str, str]:
    listings = {visit.path: visit.listing for visit in scan.visits}
    for path, listing in reversed(listings.items()):
        before = scan.known.listings.get(path) or Listing()
        same = listing.files == before.files and listing.subtrees == before.subtrees
        listing.trees = (same and before.trees) or (
            _write_tree(listing, batch, private=False),
            _write_tree(listing, batch, private=True),
        )
        if path and listing.trees != _NO_TREES:
            parent, slash, name = path[:-1].rpartition(b"/")
            listings[parent + slash].subtrees[name] = listing.trees
    return listings.get(b"", Listing()).trees or _NO_TREES


def _write_tree(listing: Listing, batch: Batch, *, private: bool) -> str:
    entries = {
        os.fsdecode(name): (git_mode(seen.stamp[0]), seen.oid)
        for name, seen in listing.files.items()
        if seen.private == private
    } | {
        os.fsdecode(name): (FOLDER, trees[private])
        for name, trees in listing.subtrees.items()
        if trees[private] != EMPTY_TREE
    }
    return batch.add("tree", encode_tree(entries)) if entries else EMPTY_TREE


def _permissions_and_empty_folders(scan: Scan) -> tuple[Permissions, frozenset[str]]:
    """A folder is part of a snapshot if it leads to a stored file or an empty folder."""
    files: dict[int, list[bytes]] = defaultdict(list)
    groups: dict[tuple[str, int], list[bytes]] = defaultdict(list)
    empty, leading, others = [], set(), {}
    for visit in reversed(scan.visits):
        for name, seen in visit.listing.files.items():
            files[seen.stamp[0]].append(visit.path + name)
        if not (folder := visit.path[:-1]):
            continue
        if _is_empty(visit):
            empty.append(os.fsdecode(folder))
        if _is_empty(visit) or visit.listing.files or folder in leading:
            leading.add(folder.rpartition(b"/")[0])
            groups[FOLDER, visit.permissions].append(folder)
        else:
            others[os.fsdecode(folder)] = visit.permissions
    for mode, paths in files.items():
        if git_mode(mode) != LINK:
            groups[git_mode(mode), stat.S_IMODE(mode)] = paths
    held = Permissions.of(groups)
    # The other folders keep their permissions when a file is landed in them.
    unusual = {path: bits for path, bits in others.items() if bits != held.usual[FOLDER]}
    return Permissions(held.usual, {**held.exceptions, **unusual}), frozenset(empty)


def _is_empty(visit: Visit) -> bool:
    return visit.empty and not visit.ignored
