"""What the last scan saw, so that the next reads only what changed. Safe to delete or damage."""

import zlib
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from korg.workspace.disk import Stamp, read_optional
from korg.workspace.store import Store

_VERSION = 1


class Seen(Struct, array_like=True, gc=False):
    """One stored file or symlink."""

    stamp: Stamp
    oid: str
    private: bool
    # Whether an ignore rule matches it, tracked or not.
    matched: bool
    # False if it was read so soon after a write that another could leave the same stamp.
    settled: bool


class Listing(Struct, array_like=True):
    """What one folder holds directly, and the trees made of that."""

    rules: bytes = b""
    files: dict[bytes, Seen] = field(default_factory=dict)
    # For each subfolder and for this one: its ids in the tree and among the private files.
    subtrees: dict[bytes, tuple[str, str]] = field(default_factory=dict)
    trees: tuple[str, str] | None = None


class Cache(Struct, array_like=True):
    listings: dict[bytes, Listing] = field(default_factory=dict)
    # For each git index: what identifies its state, and its paths joined by NUL.
    indexes: dict[bytes, tuple[bytes, bytes]] = field(default_factory=dict)
    inventory: set[str] = field(default_factory=set)

    def forget_lost(self, store: Store) -> None:
        """Drop each id that the store no longer has."""
        if self.inventory <= store.inventory():
            return
        has = store.reader().has
        for listing in self.listings.values():
            listing.files = {name: seen for name, seen in listing.files.items() if has(seen.oid)}
            listing.trees = None


def load_cache(path: Path) -> Cache:
    data = memoryview(read_optional(path))
    with suppress(msgspec.DecodeError):
        if data[:4] == _checksum(data[4:]):
            return msgspec.msgpack.decode(data[4:], type=Cache)
    return Cache()


def save_cache(path: Path, cache: Cache) -> None:
    """Written in place and not synced: the checksum exposes a torn write."""
    data = msgspec.msgpack.encode(cache)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with open(path, "r+b") as file:
            file.writelines([_checksum(data), data])
            file.truncate()


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, _VERSION).to_bytes(4)
