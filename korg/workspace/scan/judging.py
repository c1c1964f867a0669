"""Decides for each path whether it is tracked, private or left out, and why."""

import os
import re
from collections.abc import Collection, Set
from contextlib import suppress
from itertools import islice
from pathlib import Path

from korg.durable import TEMP_PREFIX
from korg.settings import SnapshotSettings
from korg.spelling import Folding, folded
from korg.workspace.disk import TOO_LARGE, read_optional
from korg.workspace.git import GIT_NAME, Indexes, Repository
from korg.workspace.ignore import Include
from korg.workspace.rebuildable import (
    MARKERS,
    MOST_BY_HAND,
    hand_made,
    is_bundle,
    is_rebuildable,
    is_rebuilt_file,
    is_rebuilt_folder,
    may_hold_hand_made,
    shows_data,
)
from korg.workspace.scan.once_ignored import OnceIgnored
from korg.workspace.scan.surroundings import fold_paths
from korg.workspace.scan.visit import (
    LEFTOVER,
    OPTED_OUT,
    REBUILT,
    REPOSITORY,
    UNREADABLE,
    Inherited,
    Unread,
    Visit,
)
from korg.workspace.sqlite import SIDECARS

TEMP_NAME = re.compile(re.escape(TEMP_PREFIX.encode()) + b"[0-9a-f]{16}")
SIDECAR_ENDINGS = tuple(map(os.fsencode, SIDECARS))
# Only a rule for every name matches this one.
_ANY_NAME = b"\1"
# So many entries of a folder such as `build` are looked at for data, and so many folders in it.
_PEEKED, _PEEKED_FOLDERS = 1000, 50
# A folder with too many files is not listed to its end, so these are asked for by name.
_ENV_NAMES = [b".env" + end for end in (b"", b".local", b".development", b".production", b".test")]


class Judge:
    """Applies the ignore rules, git's index and the settings to the entries that a walk finds."""

    def __init__(
        self,
        root: bytes,
        settings: SnapshotSettings,
        barred: Set[str],
        once: OnceIgnored,
        indexes: Indexes,
    ) -> None:
        self.root, self.indexes = root, indexes
        self.folding: Folding | None = None
        self._settings, self._include = settings, Include(settings.include)
        self._barred, self._once = {os.fsencode(path) for path in barred}, once

    def holds_data(self, path: bytes) -> bool:
        """Whether a folder with a name such as `build` holds data, or ever did."""
        if path + b"." in self._once:
            return True
        if not is_rebuilt_folder(folder := _name(path)):
            return False
        with suppress(OSError), os.scandir(self.root + path) as entries:
            if any(
                shows_data(folder, os.fsdecode(entry.name), is_folder=entry.is_dir())
                for entry in islice(entries, _PEEKED)
            ):
                self._once.add(path + b".")
                return True
        return False

    def only_output(self, path: bytes) -> list[bytes] | None:
        """The folders looked at below `path`, or None if it holds a hand-made file or ever did."""
        if path + b".." in self._once:
            return None
        folders = [path]
        for folder in folders:
            files, inner = self._peek(folder)
            if 0 < len(hand_made(os.fsdecode(folder), files)) <= MOST_BY_HAND:
                self._once.add(path + b"..")
                self._once.add(path)
                return None
            folders += inner[: _PEEKED_FOLDERS - len(folders)]
        return folders[1:]

    def _peek(self, folder: bytes) -> tuple[list[str], list[bytes]]:
        """The names of the files, and the paths of the folders, in it that may be hand-made."""
        with suppress(OSError), os.scandir(self.root + folder) as entries:
            found = {e.name: e.is_dir(follow_symlinks=False) for e in islice(entries, _PEEKED)}
            if MARKERS.isdisjoint(found) and b".git" not in found:
                files = [os.fsdecode(name) for name in found if not found[name]]
                inner = sorted(folder + name + b"/" for name in found if found[name])
                return files, [each for each in inner if may_hold_hand_made(os.fsdecode(each))]
        return [], []

    def included_envs(self, path: bytes) -> list[bytes]:
        found = (name for name in _ENV_NAMES if os.path.isfile(self.root + path + name))
        return [name for name in found if self._include.verdict(path + name)]

    def within(self, visit: Visit, names: Collection[bytes]) -> Inherited:
        """What holds inside a folder, given the names in it."""
        here, path = visit.inherited, visit.path
        if not here.ignored:
            here = self._with_own_rules(visit, names)
        if not path or (here.optional and len(names) > self._settings.max_ignored_files):
            return here
        if not here.ignored:
            if here.rules.ignores(path + _ANY_NAME, is_folder=False):
                visit.among_data = True
                if not here.left:
                    self._once.add(path + b"*")
            elif self._stays_ignored(here, path, names):
                here = here._replace(ignored=True)
        visit.among_data |= here.ignored
        if here.left:
            return here
        if not MARKERS.isdisjoint(names):
            return here._replace(left=REBUILT)
        if here.ignored and b".git" in names:
            # This has its `.git` copied. That of a linked worktree holds no commit.
            visit.unwatchable = os.path.isdir(self.root + path + b".git")
            if not visit.unwatchable:
                # Another agent may be at work in it, and a rewind here must not touch that.
                return here._replace(left=REPOSITORY)
        is_usual = visit.among_data and not visit.inherited.ignored
        if is_usual and is_rebuilt_folder(_name(path)) and not self.holds_data(path):
            return here._replace(left=REBUILT, unsure=True)
        return here

    def _stays_ignored(self, here: Inherited, path: bytes, names: Collection[bytes]) -> bool:
        """Whether a folder that no rule ignores was ignored, and git has not taken it over."""
        if path not in self._once and path + b"*" not in self._once:
            return False
        inner = [
            path + name
            for name in names
            if not (
                is_rebuildable(f"{os.fsdecode(name)}/") or here.rules.ignores(path + name, True)
            )
        ]
        folders = set(filter(here.tracked.has_below, inner))
        is_tracked = all(each in folders or here.tracked.has(each) for each in inner)
        # Such files only keep a folder for data in git.
        if not is_tracked or all(_name(each).lower().startswith((".", "readme")) for each in inner):
            return True
        self._once.discard(path)
        self._once.discard(path + b"*")
        # Each folder in it is judged in its turn, and any other untracked path stays private.
        for each in (path + name for name in names):
            if not here.tracked.has(each):
                self._once.add(each + b"/" * os.path.isdir(self.root + each))
        return False

    def _with_own_rules(self, visit: Visit, names: Collection[bytes]) -> Inherited:
        here, path = visit.inherited, visit.path
        if path and b".git" in names:
            visit.unwatchable = True
            if inner := Repository.at(Path(os.fsdecode(self.root + path))):
                paths = fold_paths(self.index(inner, path, visit.skipped), self.folding)
                tracked = here.tracked.plus(paths)
                here = here._replace(rules=here.rules.plus(path, inner.excludes()), tracked=tracked)
        if self.folding or b".gitignore" in names:
            text = read_optional(self.root + path + b".gitignore", follow=False)
            here = here._replace(rules=here.rules.plus(path, text))
        return here

    def folder(self, visit: Visit, here: Inherited, name: bytes) -> None:
        path = visit.path + name
        inner = path + b"/"
        if path == b".git":
            return
        if self._is_gits(name) or path in self._barred:
            visit.ignored.append(inner)
            return
        ignored = here.ignored or here.rules.ignores(path, is_folder=True)
        ignored = ignored or (inner in self._once and not here.tracked.has_below(path))
        left, among_data = here.left, visit.among_data or not ignored
        among_data |= inner + b"." in self._once
        if not left and is_rebuilt_folder(_name(path), among_data=among_data):
            left = REBUILT
        if not ignored:
            visit.inner[inner] = here._replace(left=left, unsure=False) if left else here
            return
        if here.tracked.has(path):
            visit.unwatchable = True
            if os.path.lexists(self.root + path + b"/.git"):  # A submodule.
                visit.inner[inner] = here._replace(ignored=False, unsure=False)
                return
        must_enter = self.must_enter(here, path)
        if not here.ignored and (must_enter or not left):
            self._once.add(inner)
        is_excluded = self._include.verdict(path, is_folder=True) is False
        if not left and is_excluded:
            left = OPTED_OUT
        if here.unsure:
            is_tools = not may_hold_hand_made(os.fsdecode(inner))
        else:
            is_tools = bool(here.left) or is_rebuilt_folder(_name(path), among_data=True)
        if left and not (is_tools or is_excluded):
            visit.inner[inner] = Inherited(here.rules, here.tracked, True, left, unsure=True)
        elif left and not must_enter:
            visit.leave_out(inner, left)
        else:
            visit.inner[inner] = Inherited(here.rules, here.tracked, True, left, not must_enter)

    def _is_gits(self, name: bytes) -> bool:
        return bool(GIT_NAME.fullmatch(name.lower() if self.folding is folded else name))

    def must_enter(self, here: Inherited, path: bytes) -> bool:
        return here.tracked.has_below(path) or self._include.enters(path)

    def file(self, visit: Visit, here: Inherited, name: bytes, size: int) -> Unread | None:
        """How a file is to be stored, or None if it is left out."""
        path = visit.path + name
        if path == b".git":
            return None
        if TEMP_NAME.fullmatch(name):
            visit.skipped[path] = LEFTOVER
            return None
        if self._is_gits(name) or path in self._barred:
            visit.ignored.append(path)
            return None
        # What is left of an ignored database holds its rows, so it is as private.
        is_sidecar = name.endswith(SIDECAR_ENDINGS)
        names = (path, path.rpartition(b"-")[0]) if is_sidecar else (path,)
        if not (
            here.ignored or any(n in self._once or here.rules.ignores(n, False) for n in names)
        ):
            return Unread(name, size, private=False, matched=is_sidecar)
        if here.tracked.has(path):
            self._once.discard(path)
            return Unread(name, size, private=False, matched=True)
        included, left = self._include.verdict(path), here.left
        if (text := os.fsdecode(name)) in visit.hand_made and not is_bundle(text, size):
            left = None
        elif not left and is_rebuilt_file(text, among_data=visit.among_data):
            left = REBUILT
        if not here.ignored and (included or not left):
            self._once.add(path)
        if included:
            return Unread(name, size, private=True, matched=True)
        if left or included is False:
            visit.leave_out(path, left or OPTED_OUT)
        elif size > self._settings.max_file_mb << 20:
            visit.skipped[path] = TOO_LARGE
        else:
            visit.sizes[name] = size
            return Unread(name, size, private=True, matched=is_sidecar or not here.optional)
        return None

    def index(
        self, repository: Repository, folder: bytes, skipped: dict[bytes, str]
    ) -> list[bytes]:
        paths = self.indexes.paths(repository)
        if paths is None:
            skipped[folder + b".git/index"] = UNREADABLE
        return paths or []


def _name(path: bytes) -> str:
    return os.fsdecode(path.removesuffix(b"/").rpartition(b"/")[2])
