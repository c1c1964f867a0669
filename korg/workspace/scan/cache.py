"""Remembers the last scan, so that the next reads only what changed. Safe to delete or damage."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from korg.workspace.disk import Stamp, read_optional
from korg.workspace.objects import Store

_VERSION = 2

# A folder's ids in the tree and among the private files.
Trees = tuple[str, str]


class CachedFile(Struct, array_like=True, gc=False):
    """One stored file or symlink."""

    stamp: Stamp
    oid: str
    private: bool
    # Whether an ignore rule matches it, tracked or not.
    matched: bool
    # False if it was read so soon after a write that another could leave the same stamp.
    settled: bool


_encode = msgspec.msgpack.Encoder().encode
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
            if seen.settled and not seen.matched and name not in linked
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
        has = store.reader().has
        for path, listing in self.listings.items():
            files = {name: seen for name, seen in listing.files().items() if has(seen.oid)}
            # No rules are b"", so the next scan looks at each file.
            self.listings[path] = CachedFolder(encoded=_encode(files))


def load_cache(path: Path) -> Cache:
    with suppress(OSError, msgspec.DecodeError):
        data = memoryview(read_optional(path))
        if data[:4] == _checksum(data[4:]):
            return msgspec.msgpack.decode(data[4:], type=Cache)
    return Cache()


def save_cache(path: Path, cache: Cache) -> None:
    """Writes the cache in place, without a sync. The checksum exposes a torn write."""
    data = msgspec.msgpack.encode(cache)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with open(path, "r+b") as file:
            file.writelines([_checksum(data), data])
            file.truncate()


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, _VERSION).to_bytes(4)
