"""Walks a folder, and finds the files that must be read. It stores nothing."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Set
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from korg.errors import KorgError
from korg.settings import SnapshotSettings
from korg.workspace.disk import GONE, OPEN_FOLDER, Stamp, is_database, open_below, stamp
from korg.workspace.git import Indexes
from korg.workspace.ignore import fold
from korg.workspace.objects import SnapshotBudget
from korg.workspace.rebuildable import hand_made
from korg.workspace.scan import counting
from korg.workspace.scan.allowance import NO_CUTOFF, admit_folders, cutoff_for
from korg.workspace.scan.cache import Cache, CachedFile, checked_aside, stamps_hold
from korg.workspace.scan.judging import SIDECAR_ENDINGS, TEMP_NAME, Judge
from korg.workspace.scan.once_ignored import OnceIgnored
from korg.workspace.scan.surroundings import Surroundings, fold_paths
from korg.workspace.scan.visit import (
    NO_LISTING,
    OVER_BUDGET,
    REBUILT,
    TOO_MANY,
    UNREADABLE,
    Inherited,
    Unread,
    Visit,
    above,
)

# A folder whose own entry is larger may have too many names to hold in memory.
_LARGE_FOLDER_BYTES = 1 << 20
_NAMES_BETWEEN_CHECKS = 4096


class Scan:
    """Walks a folder: all of it the first time, and later only what may have changed."""

    def __init__(
        self,
        root: Path,
        settings: SnapshotSettings,
        barred: Set[str],
        known: Cache,
        once: OnceIgnored | None = None,
        entering: Callable[[bytes], None] | None = None,
    ) -> None:
        """`entering` is called with each folder's path before the folder is listed."""
        self.root = os.fsencode(root) + b"/"
        self.known = known
        self.indexes = Indexes(self.root, known.indexes)
        self.visits: dict[bytes, Visit] = {}
        self.unwatchable: set[bytes] = set()
        # The files that were last found mapped. Their stamps vouch for nothing, now or later.
        self.mapped: Set[bytes] = frozenset()
        # The rest is of the latest walk alone.
        self.entered: dict[bytes, Visit] = {}
        self.left: list[bytes] = []
        self.skipped: dict[bytes, str] = {}
        # Whether a hard link came or went, so that a file in any other folder may have changed.
        self.relinked = False
        # By folder, the names of the files to read whatever their stamps.
        self._doubted: dict[bytes, set[bytes]] = {}
        self._settings = settings
        self._once = once or OnceIgnored(active=False)
        # The visits that count against the limits on ignored files, and whether one has changed.
        self._counted: set[bytes] = set()
        self._recount = False
        self._cutoff = NO_CUTOFF
        self._judge = Judge(self.root, settings, barred, self._once, self.indexes)
        self._entering = entering
        # The paths in the project's index, and the copy of them that every visit shares.
        self._listed: list[bytes] = []
        self._tracked: list[bytes] = []
        # While a child checks the stamps, the walk takes them to hold.
        self._trusting = False
        # How many names the latest walk has met, and how many in folders that no scan has seen.
        # Once those are many, it counts the whole project before it goes on.
        self._met = self._met_new = 0
        self._count_all: Callable[[], None] = lambda: None

    def walk(
        self,
        outside: Surroundings,
        budget: SnapshotBudget | None = None,
        changed: Iterable[bytes] = (),
        replaced: Container[bytes] = (),
        closed: Iterable[bytes] = (),
    ) -> None:
        """Lists folders. The last three arguments are those of `Changes`."""
        self._doubted = defaultdict(set)
        for path in (*self.mapped, *closed):
            self._doubted[above(path)].add(path.rpartition(b"/")[2])
        budget = budget or SnapshotBudget()
        self.entered, self.left, self.skipped, self.relinked = {}, [], {}, False
        self._judge.folding = outside.rules.folding
        listed = (
            self._judge.index(outside.repository, b"", self.skipped) if outside.repository else []
        )
        retracked = self._track(listed)
        left = None if self._settings.max_ignored_mb else REBUILT
        tracked = outside.tracked.folded(self._judge.folding).plus(self._tracked)
        inherited = Inherited(outside.rules, tracked, left=left)
        self._met = self._met_new = 0
        self._count_all = partial(counting.require_few_enough, self._judge, inherited, budget)
        if b"" not in self.visits:
            self._walk_all(inherited, budget)
        elif self.visits[b""].inherited != inherited:
            self._descend(b"", inherited, replaced, budget)
        for path in sorted({*changed, *retracked, *self.unwatchable}):
            while path in self.visits and self.visits[path].inherited.peeked:
                path = above(path)
            if path in self.visits and path not in self.entered:
                self._descend(path, self.visits[path].inherited, replaced, budget)
        if self._recount:
            self._keep_to_limits(budget)
        self._count_all, self._doubted = lambda: None, {}

    def unread(self) -> list[bytes]:
        """The files that the latest walk found to be new or possibly changed."""
        return [visit.path + file.name for visit in self.entered.values() for file in visit.unread]

    def holds(self, path: bytes) -> bool:
        """Whether listing a visited folder again would surely change nothing. It reads no file."""
        old = self.visits[path]
        # Each walk lists the former anyway, and none lists the latter.
        if path in self.unwatchable or old.count is None:
            return True
        # The size and time of a skipped file are in the snapshot, but not in the visit.
        if old.skipped:
            return False
        if old.inherited.unsure and self._judge.holds_data(path):
            return False
        if old.inherited.unsure and not self._judge.must_enter(old.inherited, path[:-1]):
            return True
        if self._is_as_listed(old):
            return True
        new = self._visit(path, old.inherited, self._settings.max_ignored_files, SnapshotBudget())
        if new.files is not None and new.as_listed().files() == old.listing.files():
            new.files, new.unchanged = None, b""
        new.leads, new.listing, new.listed = old.leads, old.listing, old.listed
        return new == old

    def _is_as_listed(self, visit: Visit) -> bool:
        """Whether a folder of plain files has the same names and stamps, which is quick to tell."""
        listing = visit.listing
        if listing.plain.count(0) + bool(listing.plain) == sum(listing.modes.values()):
            with suppress(OSError), open_below(folder := self.root + visit.path[:-1], b"") as fd:
                names = _first_names(folder, (visit.names or visit.count or 0) + 1)
                now = stat.S_IMODE(os.fstat(fd).st_mode), hash(tuple(names))
                return now == (visit.permissions, visit.listed) and stamps_hold(listing, fd)
        return False

    def _track(self, listed: list[bytes]) -> set[bytes]:
        """Returns the folders on the way to each path that git began or ceased to track."""
        if listed is self._listed:
            return set()
        tracked = fold_paths(listed, self._judge.folding)
        differing = set(tracked) ^ set(self._tracked) if self.visits else ()
        self._listed, self._tracked[:] = listed, tracked
        folders: set[bytes] = set()
        for path in differing:
            while path and (path := above(path)) not in folders:
                folders.add(path)
        if folders and self._judge.folding:
            return {path for path in self.visits if fold(path, self._judge.folding) in folders}
        return folders

    def _walk_all(self, inherited: Inherited, budget: SnapshotBudget) -> None:
        # A watch vouches only for what was looked at after it was set.
        listings = {} if self._entering else self.known.listings
        with checked_aside(self.root, listings, budget) as answer:
            self._trusting = answer is not None
            self._descend(b"", inherited, (), budget)
            self._trusting = False
            changed = answer() if answer else []
        for path in sorted(changed):
            if path in self.visits:
                self._descend(path, self.visits[path].inherited, (), budget)

    def _keep_to_limits(self, budget: SnapshotBudget) -> None:
        def revisit(path: bytes, room: int | None = None) -> Visit:
            self._descend(path, self.visits[path].inherited, (), budget, room)
            return self.visits[path]

        self._recount = False
        admit_folders(self.visits, self._counted, self._settings.max_ignored_files, revisit)
        admitted = [visit for path in self._counted if not (visit := self.visits[path]).crowded]
        cutoff = cutoff_for(admitted, self._settings.max_ignored_mb << 20)
        (low, high), self._cutoff = sorted([cutoff, self._cutoff]), cutoff
        for visit in admitted if low != high else ():
            if visit.path in self.visits and any(low <= file < high for file in visit.ranked()):
                revisit(visit.path)

    def _descend(
        self,
        path: bytes,
        inherited: Inherited,
        replaced: Container[bytes],
        budget: SnapshotBudget,
        room: int | None = None,
    ) -> None:
        """`room` is how many ignored names the folder may have. Without it, it stays as it was."""
        pending, visits = [(path, inherited, room)], self.visits
        while pending:
            path, inherited, room = pending.pop()
            old = visits.get(path)
            if self._entering:
                self._entering(path)
            is_closed = inherited.unsure and not self._judge.must_enter(inherited, path[:-1])
            if inherited.unsure and self._judge.holds_data(path):
                self._once.add(path)
                inherited = inherited._replace(left=None, optional=is_closed, unsure=False)
                visits[above(path)].inner[path] = inherited
            if inherited.peeked:
                visit = Visit(path, inherited, inner=_watched(path, inherited, inherited.peeked))
            elif is_closed and inherited.unsure and (closed := self._closed(path, inherited)):
                visit = closed
            elif room is None and inherited.optional and (old is None or old.crowded or is_closed):
                visit = Visit(path, inherited, skipped={path: TOO_MANY}, count=None, crowded=True)
                self.unwatchable.discard(path)
            else:
                as_before = -1 if old and old.crowded else self._settings.max_ignored_files
                visit = self._visit(path, inherited, as_before if room is None else room, budget)
            visits[path] = self.entered[path] = visit
            self._count(old, visit)
            if visit.linked != (old.linked if old else frozenset()):
                self.relinked = True
            for inner in old.inner if old else ():
                if inner in replaced or inner not in visit.inner:
                    self._leave(inner)
            for inner, inherited in visit.inner.items():
                if inner not in visits or visits[inner].inherited != inherited:
                    pending.append((inner, inherited, None))
            budget.check_time()

    def _closed(self, path: bytes, inherited: Inherited) -> Visit | None:
        """The visit of a folder such as `build`, if it can be left out whole."""
        if (below := self._judge.only_output(path)) is None:
            return None
        self.unwatchable.discard(path)
        if self._entering:
            for folder in below:
                self._entering(folder)
                # It was listed before it was watched, so the next walk looks again.
                if folder not in self.visits:
                    self.unwatchable.add(path)
        return Visit(path, inherited, ignored=[path], inner=_watched(path, inherited, below))

    def _count(self, old: Visit | None, visit: Visit) -> None:
        if visit.inherited.optional or visit.count or visit.crowded:
            self._counted.add(visit.path)
            before = old and (old.count, old.sizes, old.inherited.optional)
            self._recount |= before != (visit.count, visit.sizes, visit.inherited.optional)
        elif visit.path in self._counted:
            self._counted.remove(visit.path)
            self._recount = True

    def _leave(self, path: bytes) -> None:
        pending = [path]
        while pending:
            visit = self.visits.pop(pending.pop())
            self.entered.pop(visit.path, None)
            self.left.append(visit.path)
            self.unwatchable.discard(visit.path)
            self._recount |= visit.path in self._counted
            self._counted.discard(visit.path)
            pending += visit.inner

    def _visit(self, path: bytes, inherited: Inherited, room: int, budget: SnapshotBudget) -> Visit:
        visit = Visit(path, inherited, self.known.listings.get(path, NO_LISTING))
        try:
            fd = os.open(self.root + path[:-1], OPEN_FOLDER)
            try:
                self._enter(visit, fd, room, budget)
            finally:
                os.close(fd)
        except OSError as error:
            if not path:
                raise KorgError(
                    f"Cannot read the folder {os.fsdecode(self.root)}: {error.strerror}.",
                    "Check that it exists and that you may read it.",
                ) from error
            visit = Visit(path, inherited, unwatchable=True)
            if not isinstance(error, GONE):
                visit.skipped[path] = UNREADABLE
        if visit.unwatchable:
            self.unwatchable.add(path)
        else:
            self.unwatchable.discard(path)
        return visit

    def _enter(self, visit: Visit, fd: int, room: int, budget: SnapshotBudget) -> None:
        visit.permissions = stat.S_IMODE(os.fstat(fd).st_mode)
        names, path, before = self._names(visit), visit.path, visit.listing
        visit.listed = hash(tuple(names))
        here, empty = self._judge.within(visit, names), all(map(TEMP_NAME.fullmatch, names))
        if here.optional and not here.left:
            visit.count, visit.crowded = len(names), len(names) > room
        reason = TOO_MANY if visit.crowded else here.left if here.ignored else None
        if reason and (empty or not (here.unsure or self._judge.must_enter(here, path[:-1]))):
            visit.leave_out(path, reason)
            names = self._judge.included_envs(path) if visit.crowded else []
            if not names:
                visit.listing = NO_LISTING
                return
        visit.empty = empty
        if here.unsure:
            visit.hand_made = hand_made(os.fsdecode(path), [*map(os.fsdecode, names)])
        visit.rules = b"ignored" if here.ignored else b"rules" + here.rules.digest
        if here.optional:
            visit.rules = ascii((self._settings.include, self._settings.max_file_mb)).encode()
        same_rules = visit.rules == before.rules
        holds = same_rules and (self._trusting or stamps_hold(before, fd))
        doubted = self._doubted.get(path, ())
        plain = set(before.plain_names() if holds else ())
        plain.difference_update(self._once.learnt_in(path), doubted)
        rest = [name for name in names if name not in plain]
        # A disk that ignores case still finds a file under the name that it had.
        if len(rest) + len(plain) != len(names):
            rest, plain = names, set()
        found = {}
        for number, name in enumerate(rest, 1):
            if not number % _NAMES_BETWEEN_CHECKS:
                budget.check_time()
            with suppress(*GONE):
                found[name] = os.lstat(name, dir_fd=fd)
        beside = _fold_sidecars(found, plain, fd)
        chosen, linked = {}, []
        for name, status in found.items():
            if stat.S_ISDIR(status.st_mode):
                self._judge.folder(visit, here, name)
                continue
            if status.st_nlink > 1:
                linked.append(name)
            if file := self._judge.file(visit, here, name, status.st_size):
                file.beside = beside.get(name, ())
                chosen[name] = stamp(status), file
        if linked:
            visit.linked = frozenset(linked)
        if here.optional and plain:
            visit.sizes |= {n: seen.stamp[1] for n, seen in before.files().items() if n in plain}
        if not here.optional:
            visit.count, visit.crowded = (
                len(visit.sizes),
                bool(visit.sizes) and len(visit.sizes) > room,
            )
        for name, size in visit.sizes.items():
            if visit.crowded or (size, path + name) >= self._cutoff:
                visit.skipped[path + name] = TOO_MANY if visit.crowded else OVER_BUDGET
                plain.discard(name)
                chosen.pop(name, None)
        if chosen or not same_rules or len(plain) != sum(before.modes.values()):
            # SQLite writes no rows through mmap, and even a query opens the database for writing.
            _sort_out(
                visit, plain, chosen.values(), lambda n: n not in doubted or is_database(n, fd)
            )

    def _names(self, visit: Visit) -> list[bytes]:
        folder = self.root + visit.path
        if visit.inherited.optional:
            return _first_names(folder, self._settings.max_ignored_files + 1)
        most_new = counting.MOST_FILES // 8
        is_large = os.lstat(folder).st_size > _LARGE_FOLDER_BYTES
        names = _first_names(folder, most_new + 1) if is_large else os.listdir(folder)
        self._met += len(names)
        self._met_new += len(names) * (visit.listing is NO_LISTING)
        if self._met > counting.MOST_FILES or max(self._met_new, len(names)) > most_new:
            self._count_all()
            self._count_all = lambda: None
        if is_large and len(names) > most_new:
            names = os.listdir(folder)
        visit.names = len(names)
        return names


def _first_names(folder: bytes, most: int) -> list[bytes]:
    with os.scandir(folder) as entries:
        return [entry.name for entry in islice(entries, most)]


def _watched(path: bytes, here: Inherited, peeked: Collection[bytes]) -> dict[bytes, Inherited]:
    return {
        inner: here._replace(unsure=False, peeked=tuple(p for p in peeked if p.startswith(inner)))
        for inner in peeked
        if above(inner) == path
    }


def _fold_sidecars(
    found: dict[bytes, os.stat_result], plain: set[bytes], fd: int
) -> dict[bytes, tuple[Stamp, ...]]:
    """Takes the files that are read as part of a database out of `found`, and gives their stamps.

    The database moves from `plain` to `found`, as its own stamp does not vouch for it.
    """
    beside: dict[bytes, tuple[Stamp, ...]] = {}
    for name in sorted(name for name in found if name.endswith(SIDECAR_ENDINGS)):
        base = name.rpartition(b"-")[0]
        if stat.S_ISREG(found[name].st_mode) and is_database(base, fd):
            with suppress(*GONE):
                found[base] = os.lstat(base, dir_fd=fd)
            plain.discard(base)
            status = found.pop(name)
            # The shared memory holds no rows, and every reader writes to it.
            if not name.endswith(b"-shm"):
                beside[base] = *beside.get(base, ()), stamp(status)
    return beside


def _sort_out(
    visit: Visit,
    plain: Set[bytes],
    chosen: Iterable[tuple[Stamp, Unread]],
    trusts: Callable[[bytes], bool],
) -> None:
    """Works out which of the files to store are as the last scan saw them, and which to read."""
    old = visit.listing.files()
    visit.files, unchanged = {}, [name for name in old if name in plain]
    for now, file in chosen:
        seen = old.get(file.name)
        if (
            seen
            and seen.settled
            and (seen.stamp, seen.beside) == (now, file.beside)
            and trusts(file.name)
        ):
            kept = CachedFile(now, seen.oid, file.private, file.matched, True, file.beside)
            if kept == seen:
                unchanged.append(file.name)
            else:
                visit.files[file.name] = kept
        else:
            file.had = seen.oid if seen else None
            visit.unread.append(file)
    visit.unchanged = b"\0".join(unchanged)
