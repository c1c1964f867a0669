"""Encodes git's object formats: ids, trees, loose files and packs (gitformat-pack, version 2)."""

import hashlib
import os
import stat
import struct
import zlib
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from typing import AnyStr, BinaryIO, Literal, NamedTuple

Kind = Literal["commit", "tree", "blob"]

FILE, EXECUTABLE, LINK, FOLDER = "100644", "100755", "120000", "40000"
EMPTY_FILE = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

PACK_TYPES: dict[Kind, int] = {"commit": 1, "tree": 2, "blob": 3}
_OFFSET_DELTA = 6
_LARGE_OFFSET = 1 << 31


class TreeEntry(NamedTuple):
    mode: str
    oid: str


def header(kind: Kind, size: int) -> bytes:
    return f"{kind} {size}\0".encode()


def object_id(kind: Kind, data: bytes) -> str:
    digest = hashlib.sha1(header(kind, len(data)))
    digest.update(data)
    return digest.hexdigest()


def encode_tree(entries: Mapping[AnyStr, tuple[str, str]]) -> bytes:
    rows = []
    for name, (mode, oid) in entries.items():
        raw = os.fsencode(name)
        order = raw + b"/" if mode == FOLDER else raw
        rows.append((order, b"%s %s\0%s" % (mode.encode(), raw, bytes.fromhex(oid))))
    return b"".join(row for _, row in sorted(rows))


def decode_tree(data: bytes) -> dict[str, TreeEntry]:
    """A tree's entries. Raises ValueError unless each names one thing directly inside it."""
    entries: dict[str, TreeEntry] = {}
    start = 0
    while start < len(data):
        end = data.index(b"\0", start)
        mode, name = os.fsdecode(data[start:end]).split(" ", 1)
        if name in ("", ".", "..", ".git") or "/" in name or name in entries:
            raise ValueError(f"it has an entry named {name!r}")
        if mode not in (FILE, EXECUTABLE, LINK, FOLDER):
            raise ValueError(f"it has an entry of mode {mode!r}")
        start = end + 21
        entries[name] = TreeEntry(mode, data[end + 1 : start].hex())
    return entries


def encode_loose(kind: Kind, data: bytes) -> bytes:
    deflate = zlib.compressobj(1)
    return deflate.compress(header(kind, len(data))) + deflate.compress(data) + deflate.flush()


def _deflated(data: bytes, level: int) -> bytes:
    """Compresses a small file with small tables, as clearing the usual ones takes longer."""
    if len(data) >= 1 << 12:
        return zlib.compress(data, level)
    deflate = zlib.compressobj(level, wbits=12, memLevel=6)
    return deflate.compress(data) + deflate.flush()


class PackWriter:
    """Streams objects into a pack, compressed at zlib's `level`."""

    def __init__(self, file: BinaryIO, level: int = 1) -> None:
        self.file = file
        self._level = level
        self._rows: list[tuple[bytes, int, int]] = []
        self._offset = file.write(bytes(12))

    def add(self, oid: str, kind: Kind, data: bytes) -> None:
        self._add(oid, PACK_TYPES[kind], b"", data)

    def add_delta(self, oid: str, delta: bytes) -> None:
        """Add an object as a delta of the one that was added last."""
        distance = self._offset - self._rows[-1][2]
        base = [distance & 127]
        while distance := distance >> 7:
            distance -= 1
            base.append(distance & 127 | 128)
        self._add(oid, _OFFSET_DELTA, bytes(reversed(base)), delta)

    def size(self) -> int:
        """The bytes that the pack and its index will take."""
        return self._offset + 28 * len(self._rows) + 1092 if self._rows else 0

    def _add(self, oid: str, pack_type: int, base: bytes, data: bytes) -> None:
        head = bytearray([pack_type << 4 | len(data) & 15])
        size = len(data) >> 4
        while size:
            head[-1] |= 128
            head.append(size & 127)
            size >>= 7
        record = head + base + _deflated(data, self._level)
        self._rows.append((bytes.fromhex(oid), zlib.crc32(record), self._offset))
        self._offset += self.file.write(record)

    def finish(self) -> tuple[str, bytes]:
        """Complete the pack, and return its name and the bytes of its index."""
        self.file.seek(0)
        self.file.write(struct.pack(">4sII", b"PACK", 2, len(self._rows)))
        self.file.seek(0)
        digest = hashlib.sha1()
        while chunk := self.file.read(1 << 20):
            digest.update(chunk)
        self.file.write(digest.digest())
        return f"pack-{digest.hexdigest()}", self._index(digest.digest())

    def _index(self, checksum: bytes) -> bytes:
        ids, crcs, offsets = zip(*sorted(self._rows), strict=True)
        firsts = Counter(oid[0] for oid in ids)
        small: list[int] = []
        large: list[int] = []
        for offset in offsets:
            if offset < _LARGE_OFFSET:
                small.append(offset)
            else:
                small.append(1 << 31 | len(large))
                large.append(offset)
        index = b"".join(
            [
                struct.pack(">4s257I", b"\xfftOc", 2, *accumulate(firsts[n] for n in range(256))),
                *ids,
                struct.pack(f">{2 * len(ids)}I{len(large)}Q", *crcs, *small, *large),
                checksum,
            ]
        )
        return index + hashlib.sha1(index).digest()


def git_mode(mode: int) -> str:
    return LINK if stat.S_ISLNK(mode) else EXECUTABLE if mode & stat.S_IXUSR else FILE
