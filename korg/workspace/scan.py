"""Walks a folder and decides what to do with each path. It reads no file but ignore rules."""

import os
import re
import stat
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from korg.durable import TEMP_PREFIX
from korg.errors import KorgError
from korg.workspace.budget import Budget
from korg.workspace.cache import Cache, Listing
from korg.workspace.disk import GONE, OPEN_FOLDER, read_optional, stamp
from korg.workspace.ignore import Include, Rules
from korg.workspace.surroundings import Surroundings, Tracked
from korg.workspace.usergit import Repository

LEFTOVER = "left by an interrupted restore"
_TEMP_NAME = re.compile(re.escape(TEMP_PREFIX.encode()) + b"[0-9a-f]{16}")


@dataclass
class Visit:
    """One folder that the scan enters. `path` is b"" or ends in a slash."""

    path: bytes
    rules: Rules
    tracked: Tracked
    # An ignored folder, entered only for the tracked or included files inside.
    ignored: bool = False
    permissions: int = 0
    empty: bool = False
    listing: Listing = field(default_factory=Listing)
    # Files to read: name, whether private, whether an ignore rule matches.
    unread: list[tuple[bytes, bool, bool]] = field(default_factory=list)


class Scan:
    def __init__(self, root: Path, include: Include, barred: Set[str], known: Cache) -> None:
        self.root = os.fsencode(root) + b"/"
        self.known = known
        self.visits: list[Visit] = []  # Each folder comes before those inside it.
        self.ignored: list[bytes] = []
        self.skipped: dict[bytes, str] = {}
        self.indexes: dict[bytes, tuple[bytes, bytes]] = {}
        self.unread_bytes = 0
        self._include = include
        self._barred = {os.fsencode(path) for path in barred}

    def walk(self, outside: Surroundings, budget: Budget | None = None) -> None:
        tracked = outside.tracked
        if repository := outside.repository:
            prefix = self.root.removeprefix(os.fsencode(repository.top).rstrip(b"/") + b"/")
            paths = self._index(repository, b"")
            if prefix:
                paths = [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
            tracked = tracked.plus(paths)
        pending = [Visit(b"", outside.rules, tracked)]
        while pending:
            visit = pending.pop()
            try:
                pending += self._enter(visit)
            except OSError as error:
                if not visit.path:
                    raise KorgError(
                        f"Cannot read the folder {os.fsdecode(self.root)}: {error.strerror}.",
                        "Check that it exists and that you may read it.",
                    ) from error
                if not isinstance(error, GONE):
                    self.skipped[visit.path] = "unreadable"
            if budget:
                budget.check_time()

    def _enter(self, visit: Visit) -> list[Visit]:
        entries = self._list(visit)
        if not visit.ignored:
            self._add_rules(visit, entries.keys())
        elif visit.empty:
            self.ignored.append(visit.path)
        before = self.known.listings.get(visit.path) or Listing()
        visit.listing.rules = b"ignored" if visit.ignored else b"rules" + visit.rules.digest
        same_rules = visit.listing.rules == before.rules
        files, inner = visit.listing.files, []
        for name, status in entries.items():
            seen = before.files.get(name)
            if seen and not (seen.settled and seen.stamp == stamp(status)):
                seen = None
            if seen and same_rules and not seen.matched:
                files[name] = seen
            elif stat.S_ISDIR(status.st_mode):
                inner += self._folder(visit, name)
            elif choice := self._file(visit, name):
                if seen and (seen.private, seen.matched) == choice:
                    files[name] = seen
                else:
                    visit.unread.append((name, *choice))
                    self.unread_bytes += status.st_size
        self.visits.append(visit)
        return inner

    def _list(self, visit: Visit) -> dict[bytes, os.stat_result]:
        folder = self.root + visit.path[:-1]
        fd = os.open(folder, OPEN_FOLDER)
        try:
            visit.permissions = stat.S_IMODE(os.fstat(fd).st_mode)
            entries = {}
            for name in os.listdir(folder):
                try:
                    entries[name] = os.lstat(name, dir_fd=fd)
                except GONE:
                    continue
            visit.empty = all(map(_TEMP_NAME.fullmatch, entries))
            return entries
        finally:
            os.close(fd)

    def _add_rules(self, visit: Visit, names: Set[bytes]) -> None:
        folder = self.root + visit.path
        if visit.path and b".git" in names and (inner := Repository.at(Path(os.fsdecode(folder)))):
            visit.rules = visit.rules.plus(visit.path, inner.excludes())
            own = [visit.path + path for path in self._index(inner, visit.path)]
            visit.tracked = visit.tracked.plus(own)
        if b".gitignore" in names:
            text = read_optional(folder + b".gitignore", follow=False)
            visit.rules = visit.rules.plus(visit.path, text)

    def _folder(self, visit: Visit, name: bytes) -> list[Visit]:
        path = visit.path + name
        if path == b".git":
            return []
        if name != b".git" and path not in self._barred:
            if not (visit.ignored or visit.rules.ignores(path, is_folder=True)):
                return [Visit(path + b"/", visit.rules, visit.tracked)]
            if visit.tracked.has(path) and os.path.lexists(self.root + path + b"/.git"):
                return [Visit(path + b"/", visit.rules, visit.tracked)]  # A submodule.
            if visit.tracked.has_below(path) or self._include.enters(path):
                return [Visit(path + b"/", visit.rules, visit.tracked, ignored=True)]
        self.ignored.append(path + b"/")
        return []

    def _file(self, visit: Visit, name: bytes) -> tuple[bool, bool] | None:
        """Whether it is private and whether a rule matches it; None if it is left out."""
        path = visit.path + name
        if path == b".git":
            return None
        if _TEMP_NAME.fullmatch(name):
            self.skipped[path] = LEFTOVER
            return None
        if name != b".git" and path not in self._barred:
            matched = visit.ignored or visit.rules.ignores(path, is_folder=False)
            if not matched or visit.tracked.has(path):
                return False, matched
            if self._include.takes(path):
                return True, True
        self.ignored.append(path)
        return None

    def _index(self, repository: Repository, folder: bytes) -> list[bytes]:
        index = os.fsencode(repository.own / "index")
        state = b""
        with suppress(OSError):
            # An index ends in its own checksum.
            state = repr(stamp(os.stat(index))).encode() + read_optional(index)[-32:]
        known_state, joined = self.known.indexes.get(index, (b"", b""))
        if state != known_state:
            paths = repository.tracked()
            if paths is None:
                self.skipped[folder + b".git/index"] = "unreadable"
                return []
            joined = b"\0".join(paths)
        self.indexes[index] = state, joined
        return joined.split(b"\0") if joined else []
