"""What a scan finds in one folder."""

from typing import NamedTuple

from msgspec import Struct, field

from korg.workspace.ignore import IgnoreRules
from korg.workspace.scan.cache import CachedFile, CachedFolder
from korg.workspace.scan.surroundings import Tracked

NO_LISTING = CachedFolder()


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
