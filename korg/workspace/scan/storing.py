"""Stores what a walk found: new or changed files, the trees above them, and the meta part."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, nullcontext
from functools import partial
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from korg.settings import SnapshotSettings
from korg.workspace.disk import (
    GONE,
    NotStorable,
    Stamp,
    is_database,
    open_below,
    read_entry,
    size_and_time,
    stamp,
)
from korg.workspace.objects import (
    BYTES_PER_FILE,
    EMPTY_TREE,
    FOLDER,
    LINK,
    ObjectBatch,
    Reader,
    SnapshotBudget,
    cost_of,
    encode_tree,
    git_mode,
)
from korg.workspace.scan.aside import aside, read_ahead
from korg.workspace.scan.cache import CachedFile, Trees
from korg.workspace.scan.visit import NO_ROOM, POSTPONED, TOO_MANY, UNREADABLE, Unread, Visit, above
from korg.workspace.scan.walk import Scan
from korg.workspace.trees import DEFAULT_PERMISSIONS, Meta, Permissions, Refs

Progress = Callable[[int, int], None]

NO_TREES = EMPTY_TREE, EMPTY_TREE
_SECOND = 10**9
# A kill loses no more work than this. Each save also ends a pack, whose index is held in memory.
_FILES_BETWEEN_SAVES, _SECONDS_BETWEEN_SAVES = 50_000, 10
_SHARE_FOR_IGNORED = 2 / 3
_WORTH_READING_AHEAD = 1000
_T = TypeVar("_T")
# An ignored file must leave room for later snapshots: 16 times its size, within these bounds.
_LEAST_SPARE, _MOST_SPARE = 1 << 20, 64 << 20


def charge(scan: Scan, stored: Reader, limit: int, budget: SnapshotBudget) -> None:
    """Charges the budget before any write. Files are compressed only if their sizes do not fit."""
    most = sum(_cost(file) for _, file in _unread(scan, optional=False))
    if budget.spent + most <= budget.room:
        budget.spend(most)
        return
    measure = partial(cost_of, stored=stored, counted=set())
    for visit, file in _unread(scan, optional=False):
        budget.check_time()
        try:
            cost, _ = read_entry(scan.root + visit.path + file.name, measure, limit=limit)
        except OSError:
            continue
        budget.spend(BYTES_PER_FILE + cost)


def _unread(scan: Scan, *, optional: bool) -> Iterator[tuple[Visit, Unread]]:
    return (
        (visit, file)
        for visit in scan.entered.values()
        for file in visit.unread
        if (file.name in visit.sizes) == optional
    )


def _cost(file: Unread) -> int:
    size = file.size + sum(size for _, size, *_ in file.beside)
    # Deflating makes random bytes a little longer, and so does cutting them into pieces.
    return size + size // 80 + BYTES_PER_FILE


def store_files(
    scan: Scan,
    batch: ObjectBatch,
    limit: int,
    progress: Progress | None,
    budget: SnapshotBudget,
    keep: Callable[[], None],
) -> None:
    """Stores the unread files. Ignored ones come last, smallest first, and never fail a snapshot.

    Those that find no room, or are not reached in two thirds of the time, are tried again next
    time. `keep` saves the work so far. It is called now and then, and when time runs out.
    """
    start = kept = time.monotonic()
    until = start + (budget.deadline - start) * _SHARE_FOR_IGNORED
    optional = sorted(_unread(scan, optional=True), key=lambda each: each[1].size)
    unread, opened = chain(_unread(scan, optional=False), optional), None
    total = sum(len(visit.unread) for visit in scan.entered.values())
    # An empty file needs no reading, and a device or a pipe, which must not be opened, seems empty.
    ahead = (
        scan.root + visit.path + file.name
        for visit, file in chain(_unread(scan, optional=False), optional)
        if 0 < file.size <= limit
    )
    reading = aside(partial(read_ahead, ahead)) if total >= _WORTH_READING_AHEAD else nullcontext()
    with reading, ExitStack() as held:
        for done, (visit, file) in enumerate(unread, 1):
            name, path, now = file.name, visit.path + file.name, time.time_ns()
            if not done % _FILES_BETWEEN_SAVES or time.monotonic() > kept + _SECONDS_BETWEEN_SAVES:
                keep()
                kept = time.monotonic()
            if name not in visit.sizes:
                if done > 1 and time.monotonic() > budget.deadline:
                    keep()
                budget.check_time()
            elif reason := _why_not_now(file, budget, until):
                visit.skipped[path] = reason
                scan.unwatchable.add(visit.path)
                continue
            try:
                if opened is not visit:
                    held.close()
                    opened = None
                    folder, opened = held.enter_context(open_below(scan.root, visit.path)), visit
                add = partial(batch.add_file, stored=file.had)
                oid, status = read_entry(name, add, folder, limit)
            except GONE:
                pass
            except NotStorable as error:
                visit.skipped[path] = str(error)
            except OSError:
                visit.skipped[path] = UNREADABLE
                scan.unwatchable.add(visit.path)
            else:
                assert visit.files is not None
                settled = all(_settled(each, now) for each in (stamp(status), *file.beside))
                settled &= path not in scan.mapped or is_database(name, folder)
                visit.files[name] = CachedFile(
                    stamp(status), oid, file.private, file.matched, settled, file.beside
                )
                if name in visit.sizes and oid != file.had:
                    budget.spent += _cost(file)
            if file is visit.unread[-1] and not visit.sizes:
                _encode_files(visit)
                # The old listing goes now, or the cache would end up in memory twice.
                scan.known.listings.pop(visit.path, None)
            if progress:
                progress(done, total)


def _encode_files(visit: Visit) -> None:
    """Moves the folder's files into its listing, where they take a third of the memory."""
    if visit.files is not None:
        visit.had, visit.listing = visit.listing.trees, visit.as_listed()
        visit.files, visit.unchanged, visit.unread = None, b"", []


def _why_not_now(file: Unread, budget: SnapshotBudget, until: float) -> str | None:
    spare = min(max(16 * file.size, _LEAST_SPARE), _MOST_SPARE)
    if budget.spent + _cost(file) + max(spare, budget.reserved) > budget.room:
        return NO_ROOM
    return POSTPONED if time.monotonic() > until else None


def _settled(seen: Stamp, now: int) -> bool:
    """Whether any write after `now` must change the stamp, however coarse the disk's clock."""
    changed = seen[3]
    return changed + (_SECOND // 20 if changed % _SECOND else 3 * _SECOND) < now


def store_trees(scan: Scan, batch: ObjectBatch) -> list[bytes]:
    """Brings the listings of the entered folders and those above up to date, and names them."""
    paths = set(scan.entered)
    for path in scan.entered:
        while (path := above(path)) not in paths:
            paths.add(path)
    inside_out = sorted(paths, reverse=True)
    for path in inside_out:
        visit, subtrees = scan.visits[path], {}
        visit.leads = visit.empty
        for below in visit.inner:
            inner = scan.visits[below]
            visit.leads |= inner.leads
            if (trees := inner.listing.trees) and trees != NO_TREES:
                subtrees[below[len(path) : -1]] = trees
        _relist(visit, subtrees, batch)
        visit.leads |= bool(visit.listing.modes)
    return inside_out


def _relist(visit: Visit, subtrees: dict[bytes, Trees], batch: ObjectBatch) -> None:
    _encode_files(visit)
    listing = visit.listing
    if subtrees == listing.subtrees and listing.trees:
        return
    files, had = listing.files(), listing.trees or visit.had or NO_TREES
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


class MetaBuilder:
    """Builds the meta part folder by folder, so that a change costs only its folder's work."""

    def __init__(self, root: bytes) -> None:
        self._root = root
        # How many files and folders of the snapshot have each `st_mode`, and each folder's share.
        self._total: dict[int, int] = defaultdict(int)
        self._shares: dict[bytes, tuple[Mapping[int, int], int | None]] = {}
        self._usual: dict[str, int] = {}
        self._ignored: dict[bytes, list[str]] = {}
        self._skipped: dict[bytes, dict[str, str]] = {}
        self._stamps: dict[bytes, dict[str, str]] = {}
        self._exceptions: dict[bytes, dict[str, int]] = {}
        self._empty: set[bytes] = set()

    def update(self, visits: Mapping[bytes, Visit], paths: Iterable[bytes]) -> None:
        """Takes in the folders at `paths`, which came, went or changed."""
        changed = []
        for path in paths:
            if path in self._shares:
                self._remove(path)
            if visit := visits.get(path):
                self._add(visit)
                changed.append(visit)
        before, self._usual = self._usual, self._commonest()
        odd = {mode for mode in self._total if self._is_odd(mode)}
        for visit in changed if before == self._usual else visits.values():
            self._note_exceptions(visit, odd)

    def meta(
        self,
        skipped: Mapping[bytes, str],
        refs: Refs,
        settings: SnapshotSettings,
        once_ignored: frozenset[str],
    ) -> Meta:
        """The meta part. `skipped` are the paths left out that belong to no folder."""
        return Meta(
            frozenset(chain.from_iterable(self._ignored.values())),
            _merged([_decoded(skipped), *self._skipped.values()]),
            Permissions(self._usual, _merged(self._exceptions.values())),
            frozenset(os.fsdecode(path[:-1]) for path in self._empty),
            refs,
            settings.include,
            protects_ignored=bool(settings.max_ignored_mb),
            once_ignored=once_ignored,
            stamps=_merged(self._stamps.values()),
        )

    def _add(self, visit: Visit) -> None:
        path = visit.path
        own = visit.permissions if path and visit.leads else None
        self._shares[path] = visit.listing.modes, own
        self._count(visit.listing.modes, own, 1)
        if visit.ignored:
            self._ignored[path] = list(map(os.fsdecode, visit.ignored))
        if visit.skipped:
            self._skipped[path] = _decoded(visit.skipped)
            # Of the folders that are left out, only those with too many files are watched.
            stamps = (
                (each, size_and_time(self._root + each))
                for each, reason in visit.skipped.items()
                if reason == TOO_MANY or not each.endswith(b"/")
            )
            self._stamps[path] = {os.fsdecode(each): stamp for each, stamp in stamps if stamp}
        if path and visit.empty:
            self._empty.add(path)

    def _remove(self, path: bytes) -> None:
        self._count(*self._shares.pop(path), -1)
        for table in (self._ignored, self._skipped, self._stamps, self._exceptions):
            table.pop(path, None)
        self._empty.discard(path)

    def _count(self, modes: Mapping[int, int], own: int | None, sign: int) -> None:
        for mode, number in modes.items():
            self._total[mode] += sign * number
        if own is not None:
            self._total[stat.S_IFDIR | own] += sign

    def _commonest(self) -> dict[str, int]:
        """The commonest permissions for each git mode. A tie goes to the lowest."""
        ranked = sorted(self._total, key=lambda mode: (self._total[mode], -mode))
        found = {_kind(mode): stat.S_IMODE(mode) for mode in ranked if self._total[mode]}
        found.pop(LINK, None)
        return DEFAULT_PERMISSIONS | found

    def _is_odd(self, mode: int) -> bool:
        return not stat.S_ISLNK(mode) and stat.S_IMODE(mode) != self._usual[_kind(mode)]

    def _note_exceptions(self, visit: Visit, odd: set[int]) -> None:
        found = {}
        if not odd.isdisjoint(visit.listing.modes):
            found = {
                os.fsdecode(visit.path + name): stat.S_IMODE(seen.stamp[0])
                for name, seen in visit.listing.files().items()
                if seen.stamp[0] in odd
            }
        # A folder that leads to nothing keeps its permissions too, for when a file is landed in it.
        bits = visit.permissions
        if visit.path and bits is not None and bits != self._usual[FOLDER]:
            found[os.fsdecode(visit.path[:-1])] = bits
        if found:
            self._exceptions[visit.path] = found
        else:
            self._exceptions.pop(visit.path, None)


def _kind(mode: int) -> str:
    return FOLDER if stat.S_ISDIR(mode) else git_mode(mode)


def _decoded(skipped: Mapping[bytes, str]) -> dict[str, str]:
    return {os.fsdecode(path): reason for path, reason in skipped.items()}


def _merged(tables: Iterable[dict[str, _T]]) -> dict[str, _T]:
    return dict(chain.from_iterable(map(dict.items, tables)))
