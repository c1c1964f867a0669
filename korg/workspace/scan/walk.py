"""Walks a folder and decides what to do with each path. It reads no file but ignore rules."""

import os
import re
import stat
from collections.abc import Callable, Collection, Container, Iterable, Set
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from korg.durable import TEMP_PREFIX
from korg.errors import KorgError
from korg.workspace.disk import GONE, OPEN_FOLDER, read_optional, stamp
from korg.workspace.git import Indexes, Repository
from korg.workspace.ignore import IgnoreRules, Include
from korg.workspace.objects import SnapshotBudget
from korg.workspace.scan.cache import Cache, CachedFile, CachedFolder, checked_aside, stamps_hold
from korg.workspace.scan.surroundings import Surroundings, Tracked

NO_LISTING = CachedFolder()
LEFTOVER = "left by an interrupted restore"
UNREADABLE = "unreadable"
_TEMP_NAME = re.compile(re.escape(TEMP_PREFIX.encode()) + b"[0-9a-f]{16}")


class Inherited(NamedTuple):
    """What a folder inherits from those above it."""

    rules: IgnoreRules
    tracked: Tracked
    # An ignored folder, entered only for the tracked or included files inside.
    ignored: bool = False


class Visit(Struct, gc=False):
    """One folder as the scan found it. Paths of folders are b"" or end in a slash."""

    path: bytes
    inherited: Inherited
    # The last scan's, until this one's files and trees are stored.
    listing: CachedFolder = NO_LISTING
    # What identifies the ignore rules that its files were matched with.
    rules: bytes = b""
    # None if it cannot be read.
    permissions: int | None = None
    empty: bool = False
    # Whether it is an empty folder, or leads to one or to a stored file.
    leads: bool = False
    # Whether what is found depends on more than its own entries, so that no watch can vouch for it.
    unwatchable: bool = False
    # None while they are those of `listing`.
    files: dict[bytes, CachedFile] | None = None
    # Files to read: name, whether private, whether an ignore rule matches, the id that it had.
    unread: list[tuple[bytes, bool, bool, str | None]] = field(default_factory=list)
    unread_bytes: int = 0
    # The names of files that have another hard link.
    linked: frozenset[bytes] = frozenset()
    # The folders in it that are entered.
    inner: dict[bytes, Inherited] = field(default_factory=dict)
    ignored: list[bytes] = field(default_factory=list)
    skipped: dict[bytes, str] = field(default_factory=dict)


def above(path: bytes) -> bytes:
    """The path of the visit that holds the file or folder at `path`."""
    return path[: path.rfind(b"/", 0, -1) + 1]


class Scan:
    """Walks a folder: all of it the first time, and later only what may have changed."""

    def __init__(
        self,
        root: Path,
        include: Include,
        barred: Set[str],
        known: Cache,
        entering: Callable[[bytes], None] | None = None,
    ) -> None:
        """`entering` is called with each folder's path before the folder is listed."""
        self.root = os.fsencode(root) + b"/"
        self.known = known
        self.indexes = Indexes(self.root, known.indexes)
        self.visits: dict[bytes, Visit] = {}
        self.unwatchable: set[bytes] = set()
        # The rest is of the latest walk alone.
        self.entered: dict[bytes, Visit] = {}
        self.left: list[bytes] = []
        self.skipped: dict[bytes, str] = {}
        # Whether a hard link came or went, so that a file in any other folder may have changed.
        self.relinked = False
        self._include = include
        self._barred = {os.fsencode(path) for path in barred}
        self._entering = entering
        # The paths in the project's index, and the copy of them that every visit shares.
        self._listed: list[bytes] = []
        self._tracked: list[bytes] = []
        # While a child checks the stamps, the walk takes them to hold.
        self._trusting = False

    def walk(
        self,
        outside: Surroundings,
        budget: SnapshotBudget | None = None,
        changed: Iterable[bytes] = (),
        replaced: Container[bytes] = (),
    ) -> None:
        """Lists folders. `changed` ones have changed entries; `replaced` ones are other folders."""
        budget = budget or SnapshotBudget()
        self.entered, self.left, self.skipped, self.relinked = {}, [], {}, False
        listed = self._index(outside.repository, b"", self.skipped) if outside.repository else []
        retracked = self._track(listed)
        inherited = Inherited(outside.rules, outside.tracked.plus(self._tracked))
        if b"" not in self.visits:
            self._walk_all(inherited, budget)
        elif self.visits[b""].inherited != inherited:
            self._descend(b"", inherited, replaced, budget)
        for path in sorted({*changed, *retracked, *self.unwatchable}):
            if path in self.visits and path not in self.entered:
                self._descend(path, self.visits[path].inherited, replaced, budget)

    def unread(self) -> list[bytes]:
        """The files that the latest walk found to be new or possibly changed."""
        return [visit.path + name for visit in self.entered.values() for name, *_ in visit.unread]

    def _track(self, listed: list[bytes]) -> set[bytes]:
        """Returns the folders on the way to each path that git began or ceased to track."""
        if listed is self._listed:
            return set()
        differing = set(listed) ^ set(self._tracked) if self.visits else ()
        self._listed, self._tracked[:] = listed, listed
        folders: set[bytes] = set()
        for path in differing:
            while path and (path := above(path)) not in folders:
                folders.add(path)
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

    def _descend(
        self, path: bytes, inherited: Inherited, replaced: Container[bytes], budget: SnapshotBudget
    ) -> None:
        pending, visits = [(path, inherited)], self.visits
        while pending:
            path, inherited = pending.pop()
            old, visit = visits.get(path), self._visit(path, inherited)
            visits[path] = self.entered[path] = visit
            if visit.linked != (old.linked if old else frozenset()):
                self.relinked = True
            for inner in old.inner if old else ():
                if inner in replaced or inner not in visit.inner:
                    self._leave(inner)
            for inner, inherited in visit.inner.items():
                if inner not in visits or visits[inner].inherited != inherited:
                    pending.append((inner, inherited))
            budget.check_time()

    def _leave(self, path: bytes) -> None:
        pending = [path]
        while pending:
            visit = self.visits.pop(pending.pop())
            self.entered.pop(visit.path, None)
            self.left.append(visit.path)
            self.unwatchable.discard(visit.path)
            pending += visit.inner

    def _visit(self, path: bytes, inherited: Inherited) -> Visit:
        if self._entering:
            self._entering(path)
        visit = Visit(path, inherited, self.known.listings.get(path, NO_LISTING))
        try:
            fd = os.open(self.root + path[:-1], OPEN_FOLDER)
            try:
                self._enter(visit, fd)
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

    def _enter(self, visit: Visit, fd: int) -> None:
        visit.permissions = stat.S_IMODE(os.fstat(fd).st_mode)
        names = os.listdir(self.root + visit.path)
        visit.empty = all(map(_TEMP_NAME.fullmatch, names))
        here, before = visit.inherited, visit.listing
        if not here.ignored:
            here = self._with_own_rules(visit, names)
        elif visit.empty:
            visit.ignored.append(visit.path)
        visit.rules = b"ignored" if here.ignored else b"rules" + here.rules.digest
        same_rules = visit.rules == before.rules
        holds = same_rules and (self._trusting or stamps_hold(before, fd))
        plain = set(before.plain_names() if holds else ())
        rest = [name for name in names if name not in plain]
        # A disk that ignores case still finds a file under the name that it had.
        if len(rest) + len(plain) != len(names):
            rest, plain = names, set()
        chosen, linked = {}, []
        for name in rest:
            try:
                status = os.lstat(name, dir_fd=fd)
            except GONE:
                continue
            if stat.S_ISDIR(status.st_mode):
                self._folder(visit, here, name)
                continue
            if status.st_nlink > 1:
                linked.append(name)
            if choice := self._file(visit, here, name):
                chosen[name] = status, choice
        if linked:
            visit.linked = frozenset(linked)
        if chosen or not same_rules or len(plain) != sum(before.modes.values()):
            self._sort_out(visit, plain, chosen)

    def _sort_out(
        self,
        visit: Visit,
        plain: Set[bytes],
        chosen: dict[bytes, tuple[os.stat_result, tuple[bool, bool]]],
    ) -> None:
        """Which of the files to store are as the last scan saw them, and which must be read."""
        old = visit.listing.files()
        visit.files = {name: seen for name, seen in old.items() if name in plain}
        for name, (status, choice) in chosen.items():
            seen = old.get(name)
            same = seen and (seen.stamp, seen.private, seen.matched) == (stamp(status), *choice)
            if seen and same and seen.settled:
                visit.files[name] = seen
            else:
                visit.unread.append((name, *choice, seen.oid if seen else None))
                visit.unread_bytes += status.st_size

    def _with_own_rules(self, visit: Visit, names: Collection[bytes]) -> Inherited:
        here, path = visit.inherited, visit.path
        if path and b".git" in names:
            visit.unwatchable = True
            if inner := Repository.at(Path(os.fsdecode(self.root + path))):
                tracked = here.tracked.plus(self._index(inner, path, visit.skipped))
                here = Inherited(here.rules.plus(path, inner.excludes()), tracked)
        if b".gitignore" in names:
            text = read_optional(self.root + path + b".gitignore", follow=False)
            here = Inherited(here.rules.plus(path, text), here.tracked)
        return here

    def _folder(self, visit: Visit, here: Inherited, name: bytes) -> None:
        path = visit.path + name
        if path == b".git":
            return
        if name != b".git" and path not in self._barred:
            if not (here.ignored or here.rules.ignores(path, is_folder=True)):
                visit.inner[path + b"/"] = here
                return
            if here.tracked.has(path):
                visit.unwatchable = True
                if os.path.lexists(self.root + path + b"/.git"):  # A submodule.
                    visit.inner[path + b"/"] = here._replace(ignored=False)
                    return
            if here.tracked.has_below(path) or self._include.enters(path):
                visit.inner[path + b"/"] = here._replace(ignored=True)
                return
        visit.ignored.append(path + b"/")

    def _file(self, visit: Visit, here: Inherited, name: bytes) -> tuple[bool, bool] | None:
        """Whether it is private and whether a rule matches it; None if it is left out."""
        path = visit.path + name
        if path == b".git":
            return None
        if _TEMP_NAME.fullmatch(name):
            visit.skipped[path] = LEFTOVER
            return None
        if name != b".git" and path not in self._barred:
            matched = here.ignored or here.rules.ignores(path, is_folder=False)
            if not matched or here.tracked.has(path):
                return False, matched
            if self._include.takes(path):
                return True, True
        visit.ignored.append(path)
        return None

    def _index(
        self, repository: Repository, folder: bytes, skipped: dict[bytes, str]
    ) -> list[bytes]:
        paths = self.indexes.paths(repository)
        if paths is None:
            skipped[folder + b".git/index"] = UNREADABLE
        return paths or []
