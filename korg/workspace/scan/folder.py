"""A folder on disk, and taking its snapshot."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from korg.home import korg_home
from korg.settings import SnapshotSettings
from korg.workspace.disk import Stamp, is_missing, stamp_at
from korg.workspace.git.cached import GlobalExcludes
from korg.workspace.ignore import Include
from korg.workspace.objects.batch import ObjectBatch
from korg.workspace.objects.budget import SnapshotBudget
from korg.workspace.objects.formats import EMPTY_TREE
from korg.workspace.objects.store import Store
from korg.workspace.scan.cache import Cache, load_cache, save_cache
from korg.workspace.scan.meta_builder import MetaBuilder
from korg.workspace.scan.storing import NO_TREES, Progress, charge, store_files, store_trees
from korg.workspace.scan.surroundings import Surroundings, surroundings_of
from korg.workspace.scan.walk import Scan
from korg.workspace.trees.meta import Meta, write_meta, write_private
from korg.workspace.trees.snapshot import Snapshot

# What a budget sets aside for the trees above the files, the meta part and the snapshot's event.
_BYTES_PER_SNAPSHOT = 64 << 10


@dataclass
class Changes:
    """All that happened since the last snapshot. Each folder is b"" or ends in a slash."""

    # The folders in which an entry came, went or changed.
    changed: set[bytes] = field(default_factory=set)
    # The folders that were removed or moved, whatever has their name now.
    replaced: set[bytes] = field(default_factory=set)


@dataclass
class _LastScan:
    """The last snapshot, in a form that can be brought up to date."""

    scan: Scan
    # It holds only while these stay the same.
    premises: object
    census: MetaBuilder = field(default_factory=MetaBuilder)
    # The private files' tree and the meta part of `snapshot`.
    private: str | None = None
    meta: Meta | None = None
    snapshot: Snapshot | None = None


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
        self._excludes = GlobalExcludes()
        self._picture: _LastScan | None = None
        self._cache_file = cache
        self._cache = Cache()
        # The cache file as this process last read or wrote it, and whether `_cache` is newer.
        self._cache_stamp: Stamp | None = None
        self._unsaved = False

    def surroundings(self) -> Surroundings:
        return surroundings_of(self.root, self._excludes)

    def is_gone(self) -> bool:
        return self._restorable and is_missing(self.root)

    def barred(self) -> set[str]:
        """korg's own paths that lie in this folder. They are never read or written."""
        inside = os.path.join(self.root, "")
        own = map(os.path.realpath, filter(None, (korg_home(), self.store.path, self._cache_file)))
        return {path.removeprefix(inside) for path in own if path.startswith(inside)}

    def snapshot(
        self, progress: Progress | None = None, budget: SnapshotBudget | None = None
    ) -> Snapshot:
        """Store the folder as it is. `progress` hears the files read, and how many there are."""
        return self._take(None, progress, budget)

    def snapshot_after(self, before: Snapshot, folders: Iterable[str]) -> Snapshot:
        """Just after korg changed `folders`. If `before` was the last, no other is entered."""
        last = self._picture and self._picture.snapshot
        if not (last and last.tree == before.tree):
            return self.snapshot()
        changed = {os.fsencode(os.path.join(folder, "")) for folder in folders}
        return self._take(Changes(changed), None, None)

    def distrust_store(self) -> None:
        """Make the next snapshot read every file, which mends damaged copies of them."""
        self._cache, self._picture = Cache(), None
        self._save()

    def _watcher(self) -> Callable[[bytes], None] | None:
        """What hears each folder just before it is listed."""
        return None

    def _take(
        self, changes: Changes | None, progress: Progress | None, budget: SnapshotBudget | None
    ) -> Snapshot:
        budget = budget or SnapshotBudget()
        # A snapshot that fails leaves no picture, so the next one scans fully.
        last, self._picture = self._picture, None
        budget.spend(_BYTES_PER_SNAPSHOT)
        with self.store.batch() as batch:
            barred, gone = self.barred(), self.is_gone()
            premises = self.settings, barred, gone, self.store.era()
            picture = last if changes and last and last.premises == premises and not gone else None
            if changes and picture:
                outside = self.surroundings()
                picture.scan.walk(outside, budget, changes.changed, changes.replaced)
            if picture is None or picture.scan.relinked:
                self._excludes.forget()
                outside, include = self.surroundings(), Include(self.settings.include)
                scan = Scan(self.root, include, barred, self._known(), self._watcher())
                picture = _LastScan(scan, premises)
                if not gone:
                    scan.walk(outside, budget)
            scan, limit = picture.scan, self.settings.max_file_mb << 20
            charge(scan, self.store.reader(), limit, budget)
            store_files(scan, batch, limit, progress, budget)
            folders = {*store_trees(scan, batch), *scan.left}
            picture.census.update(scan.visits, folders)
            snapshot = self._assemble(picture, outside, batch)
        self._remember(scan, folders if picture is last else None, batch)
        self._picture = picture
        return snapshot

    def _assemble(self, picture: _LastScan, outside: Surroundings, batch: ObjectBatch) -> Snapshot:
        top, last = picture.scan.visits.get(b""), picture.snapshot
        tree, private = (top and top.listing.trees) or NO_TREES
        if tree == EMPTY_TREE:
            batch.add("tree", b"")
        meta = picture.census.meta(picture.scan.skipped, outside.refs(), self.settings.include)
        same_private, same_meta = private == picture.private, meta == picture.meta
        snapshot = Snapshot(
            tree,
            last.private if last and same_private else write_private(self.store, batch, private),
            last.meta if last and same_meta else write_meta(batch, meta),
        )
        batch.reuse(snapshot.tree, snapshot.private, snapshot.meta)
        picture.private, picture.meta, picture.snapshot = private, meta, snapshot
        return snapshot

    def _known(self) -> Cache:
        """Another process may have scanned since, or may have had cause to empty the cache."""
        if self._cache_file and (stamp := stamp_at(self._cache_file)) != self._cache_stamp:
            self._cache, self._cache_stamp = load_cache(self._cache_file), stamp
            self._unsaved = False
        inventory = self.store.inventory()
        self._cache.forget_lost(self.store, inventory)
        self._unsaved |= inventory != self._cache.inventory
        self._cache.inventory = inventory
        return self._cache

    def _remember(self, scan: Scan, folders: set[bytes] | None, batch: ObjectBatch) -> None:
        """`folders` are those that changed, or None after a full scan. Only that is saved."""
        cache = self._cache
        if batch.added:
            cache.inventory |= self.store.inventory_of(batch.added)
        if folders is None:
            listings = {path: visit.listing for path, visit in scan.visits.items()}
            self._unsaved |= (listings, scan.indexes.states) != (cache.listings, cache.indexes)
            cache.listings, cache.indexes = listings, scan.indexes.states
            if self._unsaved:
                self._save()
            return
        self._unsaved = True
        for path in folders:
            if visit := scan.visits.get(path):
                cache.listings[path] = visit.listing
            else:
                del cache.listings[path]

    def _save(self) -> None:
        if self._cache_file:
            save_cache(self._cache_file, self._cache)
            self._cache_stamp, self._unsaved = stamp_at(self._cache_file), False
