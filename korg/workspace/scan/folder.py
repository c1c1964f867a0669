"""Takes the snapshot of a folder on disk."""

import math
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from msgspec import Struct, field

from korg.home import korg_home
from korg.settings import SnapshotSettings
from korg.spelling import real_path
from korg.workspace.disk import Stamp, is_missing, stamp_at
from korg.workspace.git import GitCopies, GlobalExcludes
from korg.workspace.objects import EMPTY_TREE, BadObject, ObjectBatch, SnapshotBudget, Store
from korg.workspace.scan.cache import Cache, load_cache, save_cache
from korg.workspace.scan.mapped import mapped_files
from korg.workspace.scan.once_ignored import OnceIgnored
from korg.workspace.scan.storing import (
    NO_TREES,
    MetaBuilder,
    Progress,
    charge,
    store_files,
    store_trees,
)
from korg.workspace.scan.surroundings import Surroundings, surroundings_of
from korg.workspace.scan.walk import Scan
from korg.workspace.trees import (
    Meta,
    Refs,
    Snapshot,
    private_paths,
    read_meta,
    write_meta,
    write_private,
)

# What a budget sets aside for the trees above the files, the meta part and the snapshot's event.
_BYTES_PER_SNAPSHOT = 64 << 10


class Changes(Struct):
    """All that happened since the last snapshot. Each folder is b"" or ends in a slash."""

    # The folders in which an entry came, went or changed.
    changed: set[bytes] = field(default_factory=set)
    # The folders that were removed or moved, whatever has their name now.
    replaced: set[bytes] = field(default_factory=set)
    # The files that were open for writing, so perhaps mapped, and no longer are.
    closed: set[bytes] = field(default_factory=set)


class _LastScan(Struct):
    """The last snapshot, in a form that can be brought up to date."""

    scan: Scan
    # It holds only while these stay the same.
    conditions: object
    meta_builder: MetaBuilder
    # The private files' tree and the meta part of `snapshot`.
    private: str | None = None
    meta: Meta | None = None
    snapshot: Snapshot | None = None


class Folder:
    """A folder on disk with its store. Hold the project's lock for a snapshot or a restore."""

    def __init__(
        self,
        root: Path,
        store: Store,
        settings: SnapshotSettings,
        cache: Path | None = None,
        *,
        restorable: bool = False,
    ) -> None:
        """A `restorable` folder is a project's own. Its git repositories are copied too.

        It counts as empty while it is deleted. Any other folder must exist.
        """
        self.root = real_path(root)
        self.store = store
        self.settings = settings
        # How many seconds a recorder waits for a snapshot, which then goes on in the background.
        self.patience = math.inf
        self.restorable = restorable
        # Its id if it is not its history's first folder, and the roots of the other worktrees.
        self.linked = ""
        self.other_roots: Callable[[], Iterable[Path]] = tuple
        self._once = OnceIgnored(active=False)
        self._recorded: Callable[[], Snapshot | None] | None = None
        # The recorded snapshot that `_once` last took in.
        self._learnt: Snapshot | None = None
        self._excludes = GlobalExcludes()
        # Called with each folder just before it is listed.
        self._on_entering: Callable[[bytes], None] | None = None
        self._last_scan: _LastScan | None = None
        self._cache_file = cache
        self._cache = Cache()
        # The cache file as this process last read or wrote it, and whether `_cache` is newer.
        self._cache_stamp: Stamp | None = None
        self._unsaved = False

    def keep_private(self, recorded: Callable[[], Snapshot | None]) -> None:
        """Keeps whatever was ignored private. `recorded` gives the history's last snapshot."""
        if self._recorded is None:
            self._once, self._last_scan = OnceIgnored(active=True), None
        self._recorded = recorded

    def surroundings(self) -> Surroundings:
        return surroundings_of(self.root, self._excludes)

    def is_gone(self) -> bool:
        return self.restorable and is_missing(self.root)

    def barred(self) -> set[str]:
        """korg's own paths that lie in this folder. They are never read or written."""
        inside = os.path.join(self.root, "")
        own = (str(real_path(p)) for p in (korg_home(), self.store.path, self._cache_file) if p)
        return {path.removeprefix(inside) for path in own if path.startswith(inside)}

    def worktrees(self) -> set[str]:
        """The other worktrees that lie in this folder. No snapshot or restore enters them."""
        inside = os.path.join(self.root, "")
        roots = map(str, self.other_roots())
        return {p.removeprefix(inside) for p in roots if p.startswith(inside) and os.path.isdir(p)}

    def git_copies(self) -> GitCopies:
        return GitCopies(self.store, self.linked)

    def snapshot(
        self, progress: Progress | None = None, budget: SnapshotBudget | None = None
    ) -> Snapshot:
        """Stores the folder as it is. `progress` gets the number of files read, and the total."""
        return self._take(None, progress, budget)

    def snapshot_after(self, before: Snapshot, folders: Iterable[str]) -> Snapshot:
        """A snapshot after korg changed `folders`. If `before` was the last, only they are read."""
        last = self._last_scan and self._last_scan.snapshot
        if not (last and last.tree == before.tree):
            return self.snapshot()
        changed = {os.fsencode(os.path.join(folder, "")) for folder in folders}
        return self._take(Changes(changed), None, None)

    def finish_check(self) -> int | None:
        """See `WatchedFolder`. Without a watcher, each snapshot looks at every file."""
        return None

    def file_count(self) -> int:
        """How many files the last snapshot held."""
        return sum(sum(listing.modes.values()) for listing in self._cache.listings.values())

    def save_cache(self) -> None:
        """Saves what was learnt since the last full scan, unless another process has since."""
        if self._unsaved and self._cache_file and stamp_at(self._cache_file) == self._cache_stamp:
            self._save()

    def has_scanned(self) -> bool:
        return self._last_scan is not None

    def is_distrusted(self) -> bool:
        """Whether another process has emptied the cache, as `distrust_store` does."""
        file = self._cache_file
        return bool(file and stamp_at(file) != self._cache_stamp and not load_cache(file).listings)

    def distrust_folder(self, path: str) -> None:
        """Makes the next snapshot read the files directly in that folder, whatever their times."""
        self._known().listings.pop(os.fsencode(os.path.join(path, "")), None)
        self._last_scan = None

    def distrust_store(self) -> None:
        """Make the next snapshot read every file, which mends damaged copies of them."""
        self._cache, self._last_scan = Cache(), None
        self._save()

    def _take(
        self, changes: Changes | None, progress: Progress | None, budget: SnapshotBudget | None
    ) -> Snapshot:
        budget = budget or SnapshotBudget()
        # A snapshot that fails leaves no last scan, so the next one scans fully.
        last, self._last_scan = self._last_scan, None
        budget.spend(_BYTES_PER_SNAPSHOT)
        if self._learn(last.snapshot if last else None):
            last = None
        with self.store.batch() as batch:
            barred, gone = self.barred() | self.worktrees(), self.is_gone()
            conditions = self.settings, barred, gone, self.store.era()
            reusable = changes and last and last.conditions == conditions and not gone
            state = last if reusable else None
            if changes and state:
                outside = self.surroundings()
                state.scan.walk(outside, budget, changes.changed, changes.replaced, changes.closed)
            if state is None or state.scan.relinked:
                self._excludes.forget()
                outside, known = self.surroundings(), self._known()
                scan = Scan(self.root, self.settings, barred, known, self._once, self._on_entering)
                state = _LastScan(scan, conditions, MetaBuilder(scan.root))
                if last:
                    # Callers still hold `last`, and two scans must not be in memory at once.
                    last.scan = scan
                if not gone:
                    scan.mapped = mapped_files(scan.root) if self.restorable else set()
                    scan.walk(outside, budget, closed=changes.closed if changes else ())
            scan, limit = state.scan, self.settings.max_file_mb << 20
            charge(scan, self.store.reader(), limit, budget)
            store_files(scan, batch, limit, progress, budget, partial(self._keep, scan, batch))
            folders = {*store_trees(scan, batch), *scan.left}
            state.meta_builder.update(scan.visits, folders)
            snapshot = self._assemble(state, outside, batch, budget)
        self._remember(scan, folders if state is last else None, batch)
        self._last_scan = state
        return snapshot

    def _learn(self, own: Snapshot | None) -> bool:
        """Takes in the paths that the history says were once ignored. True if any are new."""
        recorded = self._recorded() if self._recorded else None
        learnt, self._learnt = self._learnt, recorded
        if not recorded or recorded.meta in (learnt and learnt.meta, own and own.meta):
            return False
        try:
            meta = read_meta(self.store, recorded)
            private = [] if meta.protects_ignored else private_paths(self.store, recorded)
        except BadObject:
            # Otherwise one lost object would stop all recording for good.
            return False
        return self._once.learn(meta, private)

    def _assemble(
        self, state: _LastScan, outside: Surroundings, batch: ObjectBatch, budget: SnapshotBudget
    ) -> Snapshot:
        top, last = state.scan.visits.get(b""), state.snapshot
        tree, private = (top and top.listing.trees) or NO_TREES
        if tree == EMPTY_TREE:
            batch.add("tree", b"")
        refs = outside.repository.refs() if outside.repository else Refs()
        meta = state.meta_builder.meta(
            state.scan.skipped, refs, self.settings, self._once.lasting()
        )
        if self.restorable:
            places = [path + b".git" for path in (b"", *state.scan.unwatchable)]
            meta = meta.with_repositories(self.git_copies().update(self.root, places, budget))
        self._once.follow(meta)
        same_private, same_meta = private == state.private, meta == state.meta
        snapshot = Snapshot(
            tree,
            last.private if last and same_private else write_private(self.store, batch, private),
            last.meta if last and same_meta else write_meta(batch, meta),
        )
        batch.reuse(snapshot.tree, snapshot.private, snapshot.meta)
        state.private, state.meta, state.snapshot = private, meta, snapshot
        return snapshot

    def _known(self) -> Cache:
        """The cache, read again if another process has scanned or emptied it since."""
        if self._cache_file and (stamp := stamp_at(self._cache_file)) != self._cache_stamp:
            self._cache, self._cache_stamp = load_cache(self._cache_file), stamp
            self._unsaved = False
        inventory = self.store.inventory()
        self._cache.forget_lost(self.store, inventory)
        self._unsaved |= inventory != self._cache.inventory
        self._cache.inventory = inventory
        return self._cache

    def _keep(self, scan: Scan, batch: ObjectBatch) -> None:
        """Saves what has been stored so far, so that no later scan reads it again."""
        batch.flush()
        cache = self._cache
        cache.inventory |= self.store.inventory_of(batch.added)
        cache.listings.update((path, visit.as_listed()) for path, visit in scan.entered.items())
        cache.indexes = scan.indexes.states
        self._save()

    def _remember(self, scan: Scan, folders: set[bytes] | None, batch: ObjectBatch) -> None:
        """Updates the cache for `folders`. None means a full scan, and only that is saved."""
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
                cache.listings.pop(path, None)

    def _save(self) -> None:
        if self._cache_file:
            save_cache(self._cache_file, self._cache)
            self._cache_stamp, self._unsaved = stamp_at(self._cache_file), False
