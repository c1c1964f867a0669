"""Remembers the last scan, and checks whether files still have the size and times that it saw.

So the next scan reads only what changed. The cache is safe to delete or damage.
"""

import hashlib
import os
import select
import zlib
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from korg.workspace.disk import GONE, Stamp, open_below, read_optional, stamp
from korg.workspace.objects import SnapshotBudget, Store
from korg.workspace.scan.aside import aside

_VERSION = 3

# A folder's ids in the tree and among the private files.
Trees = tuple[str, str]
_encode = msgspec.msgpack.Encoder().encode
# With fewer bytes of names, a fork costs about what it saves.
_WORTH_A_FORK = 100_000
_END = b"end"
_ARRAY_OF_THREE, _MAP = b"\x93", b"\xdf"


class CachedFile(Struct, array_like=True, gc=False):
    """One stored file or symlink."""

    stamp: Stamp
    oid: str
    private: bool
    # Whether how it is stored can change while it and the rules stay the same, as by `git add`.
    matched: bool
    # False if it was read while mapped, or just after a write: another could leave the same stamp.
    settled: bool
    # For a database, the stamps of the log and the journal that were read with it.
    beside: tuple[Stamp, ...] = ()


_decode_files = msgspec.msgpack.Decoder(dict[bytes, CachedFile]).decode


class CachedFolder(Struct, array_like=True, frozen=True, gc=False):
    """What one folder holds directly, and the trees made of that."""

    rules: bytes = b""
    # Its files stay encoded, as a scan that finds them unchanged needs only the next three fields.
    encoded: bytes = _encode({})
    # The files that need no other look while their stamps hold, joined by NUL, and those stamps.
    plain: bytes = b""
    stamps: bytes = b""
    # How many of the files have each `st_mode`.
    modes: dict[int, int] = field(default_factory=dict)
    subtrees: dict[bytes, Trees] = field(default_factory=dict)
    trees: Trees | None = None

    @classmethod
    def of(
        cls, rules: bytes, files: dict[bytes, CachedFile], linked: Container[bytes]
    ) -> "CachedFolder":
        plain = {
            name: seen.stamp
            for name, seen in files.items()
            if seen.settled and not (seen.matched or seen.beside or name in linked)
        }
        modes = dict(Counter([seen.stamp[0] for seen in files.values()]))
        return cls(rules, _encode(files), b"\0".join(plain), digest(list(plain.values())), modes)

    def plain_names(self) -> list[bytes]:
        return self.plain.split(b"\0") if self.plain else []

    def files(self) -> dict[bytes, CachedFile]:
        return _decode_files(self.encoded)


def digest(stamps: list[Stamp]) -> bytes:
    return hashlib.sha1(_encode(stamps)).digest()


class Cache(Struct, array_like=True):
    listings: dict[bytes, CachedFolder] = field(default_factory=dict)
    # For each git index: what identifies its state, and its paths joined by NUL.
    indexes: dict[bytes, tuple[bytes, bytes]] = field(default_factory=dict)
    inventory: set[str] = field(default_factory=set)

    def forget_lost(self, store: Store, inventory: set[str]) -> None:
        """Drop each id that the store, whose inventory this is, no longer has."""
        if self.inventory <= inventory:
            return
        has = store.reader().has_all_of
        for path, listing in self.listings.items():
            files = {name: seen for name, seen in listing.files().items() if has(seen.oid)}
            # No rules are b"", so the next scan looks at each file.
            self.listings[path] = CachedFolder(encoded=_encode(files))


def load_cache(path: Path) -> Cache:
    with suppress(OSError, msgspec.DecodeError):
        data = memoryview(read_optional(path))
        if data[:4] == zlib.crc32(data[4:], _VERSION).to_bytes(4):
            return msgspec.msgpack.decode(data[4:], type=Cache)
    return Cache()


def save_cache(path: Path, cache: Cache) -> None:
    """Writes the cache in place, without a sync. The checksum exposes a torn write."""
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with open(path, "r+b", 1 << 20) as file:
            file.seek(4)
            checksum = _VERSION
            for piece in _pieces(cache):
                file.write(piece)
                checksum = zlib.crc32(piece, checksum)
            file.truncate()
            file.seek(0)
            file.write(checksum.to_bytes(4))


def _pieces(cache: Cache) -> Iterator[bytes]:
    """The cache as MessagePack, a folder at a time, so that it is never in memory twice."""
    yield _ARRAY_OF_THREE + _MAP + len(cache.listings).to_bytes(4)
    for path, listing in cache.listings.items():
        yield _encode(path) + _encode(listing)
    yield _encode(cache.indexes)
    yield _encode(cache.inventory)


def stamps_hold(listing: CachedFolder, fd: int) -> bool:
    lstat = os.lstat
    try:
        stamps = [stamp(lstat(name, dir_fd=fd)) for name in listing.plain_names()]
    except GONE:
        return False
    return digest(stamps) == listing.stamps


@contextmanager
def checked_aside(
    root: bytes, listings: Mapping[bytes, CachedFolder], budget: SnapshotBudget
) -> Iterator[Callable[[], list[bytes]] | None]:
    """Has a child check every listing, if that pays and is safe. Yields a way to wait for it.

    The answer is the folders whose stamps do not hold, or all of them if the child failed.
    """

    def answer() -> list[bytes]:
        poll = select.poll()
        poll.register(reading, select.POLLIN)
        while not poll.poll(50):
            budget.check_time()
        with open(reading, "rb", closefd=False) as pipe:
            *paths, end = pipe.read().split(b"\0")
        return paths if end == _END else list(listings)

    def report() -> None:
        changed = [path for path, listing in listings.items() if not _holds(root + path, listing)]
        with open(writing, "wb") as file:
            file.write(b"\0".join([*changed, _END]))

    with ExitStack() as cleanup:
        is_checked = False
        if sum(len(listing.plain) for listing in listings.values()) >= _WORTH_A_FORK:
            reading, writing = os.pipe()
            cleanup.callback(os.close, reading)
            is_checked = cleanup.enter_context(aside(report, writing))
            os.close(writing)
        yield answer if is_checked else None


def _holds(folder: bytes, listing: CachedFolder) -> bool:
    with suppress(OSError), open_below(folder, b"") as fd:
        return stamps_hold(listing, fd)
    return False
