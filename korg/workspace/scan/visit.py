"""What a scan knows of one folder, and its reasons for leaving a path out."""

from collections.abc import Set
from typing import NamedTuple

from msgspec import Struct, field

from korg.workspace.disk import Stamp
from korg.workspace.ignore import IgnoreRules
from korg.workspace.scan.cache import CachedFile, CachedFolder, Trees
from korg.workspace.scan.surroundings import Tracked

NO_LISTING = CachedFolder()

# The reasons in a snapshot's `skipped`.
LEFTOVER = "left by an interrupted restore"
UNREADABLE = "unreadable"
OPTED_OUT = "excluded in your settings"
REPOSITORY = "another git repository"
TOO_MANY = "too many ignored files"
OVER_BUDGET = "too much ignored data"
NO_ROOM = "no room in the store"
POSTPONED = "not stored yet"
# A path with this reason is listed under `ignored`.
REBUILT = "rebuildable"


class Inherited(NamedTuple):
    """What a folder inherits from those above it."""

    rules: IgnoreRules
    tracked: Tracked
    ignored: bool = False
    # Why ignored files in it are left out, unless they are included.
    left: str | None = None
    # An ignored folder with nothing tracked or included, so it is listed only if there is room.
    optional: bool = False
    # Only an everyday name, such as `build`, says that a tool rebuilds it. Its entries may not.
    unsure: bool = False
    # In such a folder that is left out whole: this and those below, watched for hand-made files.
    peeked: tuple[bytes, ...] = ()


class Unread(Struct, gc=False):
    """A file that must be read. The fields that it shares with `CachedFile` mean the same."""

    name: bytes
    size: int
    private: bool
    matched: bool
    beside: tuple[Stamp, ...] = ()
    # The id that it had.
    had: str | None = None


class Visit(Struct, gc=False):
    """One folder as the scan found it. Paths of folders are b"" or end in a slash."""

    path: bytes
    inherited: Inherited
    # The last scan's, until this one's files and trees are stored.
    listing: CachedFolder = NO_LISTING
    # The trees that it had, while `listing` is new and has none yet.
    had: Trees | None = None
    # What identifies the ignore rules that its files were matched with.
    rules: bytes = b""
    # None if it cannot be read.
    permissions: int | None = None
    # A hash of the names in it.
    listed: int = 0
    # How many entries it has. For an optional folder, `count` says that.
    names: int = 0
    empty: bool = False
    # Whether it is an empty folder, or leads to one or to a stored file.
    leads: bool = False
    # Whether what is found depends on more than its own entries, so that no watch can vouch for it.
    unwatchable: bool = False
    # None while they are those of `listing`.
    files: dict[bytes, CachedFile] | None = None
    # The names, joined by NUL, of further files that are as in `listing`. This saves memory.
    unchanged: bytes = b""
    unread: list[Unread] = field(default_factory=list)
    # The names of files that have another hard link.
    linked: frozenset[bytes] = frozenset()
    # The folders in it that are entered.
    inner: dict[bytes, Inherited] = field(default_factory=dict)
    ignored: list[bytes] = field(default_factory=list)
    skipped: dict[bytes, str] = field(default_factory=dict)
    # Whether all that is in it is ignored, whatever its name.
    among_data: bool = False
    # In a folder such as `build`, the names that look hand-made.
    hand_made: Set[str] = frozenset()
    # The size of each ignored file that is stored only if there is room.
    sizes: dict[bytes, int] = field(default_factory=dict)
    # Its share of `max_ignored_files`, or None if it was not listed, and whether that is too much.
    count: int | None = 0
    crowded: bool = False

    def leave_out(self, path: bytes, reason: str) -> None:
        if reason == REBUILT:
            self.ignored.append(path)
        else:
            self.skipped[path] = reason

    def as_listed(self) -> CachedFolder:
        """Its listing with the files that are known so far. A later scan reads the others."""
        if self.files is None:
            return self.listing
        files = self.files
        if self.unchanged:
            old = self.listing.files()
            files = {name: old[name] for name in self.unchanged.split(b"\0")} | files
        return CachedFolder.of(self.rules, files, self.linked)

    def ranked(self) -> list[tuple[int, bytes]]:
        return [(size, self.path + name) for name, size in self.sizes.items()]


def above(path: bytes) -> bytes:
    """The path of the visit that holds the file or folder at `path`."""
    return path[: path.rfind(b"/", 0, -1) + 1]
