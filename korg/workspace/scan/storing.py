"""Stores the files that a walk found to be new or possibly changed, and the trees above them."""

import os
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

from korg.workspace.disk import GONE, NotStorable, open_below, read_entry, stamp
from korg.workspace.objects import (
    BYTES_PER_FILE,
    EMPTY_TREE,
    FOLDER,
    ObjectBatch,
    Reader,
    SnapshotBudget,
    encode_tree,
    git_mode,
    object_id,
)
from korg.workspace.scan.cache import CachedFile, CachedFolder, Trees
from korg.workspace.scan.visit import Visit, above
from korg.workspace.scan.walk import UNREADABLE, Scan

Progress = Callable[[int, int], None]

NO_TREES = EMPTY_TREE, EMPTY_TREE
_SECOND = 10**9


def charge(scan: Scan, stored: Reader, limit: int, budget: SnapshotBudget) -> None:
    """Charges the budget before any write. Files are compressed only if their sizes do not fit."""
    paths, size = scan.unread(), sum(visit.unread_bytes for visit in scan.entered.values())
    # Deflating makes random bytes a little longer.
    most = size + size // 1000 + len(paths) * BYTES_PER_FILE
    if budget.spent + most <= budget.room:
        budget.spend(most)
        return
    seen = set()
    for path in paths:
        budget.check_time()
        try:
            data, _ = read_entry(scan.root + path, limit=limit)
        except OSError:
            continue
        oid = object_id("blob", data)
        is_new = oid not in seen and not stored.has(oid)
        seen.add(oid)
        budget.spend(BYTES_PER_FILE + (len(zlib.compress(data, 1)) if is_new else 0))


def store_files(
    scan: Scan, batch: ObjectBatch, limit: int, progress: Progress | None, budget: SnapshotBudget
) -> None:
    unread = [(visit, *file) for visit in scan.entered.values() for file in visit.unread]
    opened = None
    with ExitStack() as held:
        for done, (visit, name, private, matched, had) in enumerate(unread, 1):
            budget.check_time()
            path, now = visit.path + name, time.time_ns()
            try:
                if opened is not visit:
                    held.close()
                    folder, opened = held.enter_context(open_below(scan.root, visit.path)), visit
                data, status = read_entry(name, folder, limit)
            except GONE:
                pass
            except NotStorable as error:
                visit.skipped[path] = str(error)
            except OSError:
                visit.skipped[path] = UNREADABLE
                scan.unwatchable.add(visit.path)
            else:
                assert visit.files is not None
                oid, settled = batch.add("blob", data, had), _settled(status, now)
                visit.files[name] = CachedFile(stamp(status), oid, private, matched, settled)
            if progress:
                progress(done, len(unread))


def _settled(status: os.stat_result, now: int) -> bool:
    """Whether any write after `now` must change the stamp, however coarse the disk's clock."""
    tick = _SECOND // 20 if status.st_ctime_ns % _SECOND else 3 * _SECOND
    return status.st_ctime_ns + tick < now


def store_trees(scan: Scan, batch: ObjectBatch) -> list[bytes]:
    """Brings the listings of the entered folders and those above up to date, and names them."""
    paths = set(scan.entered)
    for path in scan.entered:
        while (path := above(path)) not in paths:
            paths.add(path)
    inside_out = sorted(paths, reverse=True)
    for path in inside_out:
        visit, subtrees = scan.visits[path], {}
        visit.leads = visit.empty and not visit.inherited.ignored
        for below in visit.inner:
            inner = scan.visits[below]
            visit.leads |= inner.leads
            if (trees := inner.listing.trees) and trees != NO_TREES:
                subtrees[below[len(path) : -1]] = trees
        _relist(visit, subtrees, batch)
        visit.leads |= bool(visit.listing.modes)
    return inside_out


def _relist(visit: Visit, subtrees: dict[bytes, Trees], batch: ObjectBatch) -> None:
    listing = before = visit.listing
    files = visit.files
    if files is not None:
        listing = CachedFolder.of(visit.rules, files, visit.linked)
        visit.files, visit.unread = None, []
    elif subtrees == before.subtrees and before.trees:
        return
    else:
        files = before.files()
    had = before.trees or NO_TREES
    trees = (
        _store_tree(files, subtrees, batch, had[0], private=False),
        _store_tree(files, subtrees, batch, had[1], private=True),
    )
    visit.listing = replace(listing, subtrees=subtrees, trees=trees)


def _store_tree(
    files: dict[bytes, CachedFile],
    subtrees: dict[bytes, Trees],
    batch: ObjectBatch,
    had: str,
    *,
    private: bool,
) -> str:
    entries = {
        name: (git_mode(seen.stamp[0]), seen.oid)
        for name, seen in files.items()
        if seen.private == private
    } | {
        name: (FOLDER, trees[private])
        for name, trees in subtrees.items()
        if trees[private] != EMPTY_TREE
    }
    return batch.add("tree", encode_tree(entries), had) if entries else EMPTY_TREE
