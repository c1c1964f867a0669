"""Encodes git's ids, trees, loose files, packs and deltas (gitformat-pack, version 2)."""

import hashlib
import os
import re
import stat
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import AnyStr, BinaryIO, Literal, NamedTuple

from korg.workspace.content import MOST_IN_MEMORY, PART, Content

Kind = Literal["commit", "tree", "blob"]

FILE, EXECUTABLE, LINK, FOLDER = "100644", "100755", "120000", "40000"
EMPTY_FILE = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

PACK_TYPES: dict[Kind, int] = {"commit": 1, "tree": 2, "blob": 3}
OFFSET_DELTA = 6
_LARGE_OFFSET = 1 << 31
# Lines of text and entries of trees. Other data is cut at the same bytes, wherever they fall.
_PIECE = re.compile(rb"[^\n\0]*[\n\0]+|[^\n\0]+")
_SHORTEST_COPY = 8
_LONGEST_COPY = 0xFFFF
_LONGEST_INSERT = 127
# All entries share these strings, to save memory.
_MODES = {mode: mode for mode in (FILE, EXECUTABLE, LINK, FOLDER)}


class TreeEntry(NamedTuple):
    mode: str
    oid: str


def header(kind: Kind, size: int) -> bytes:
    return f"{kind} {size}\0".encode()


def object_id(kind: Kind, data: bytes) -> str:
    digest = hashlib.sha1(header(kind, len(data)))
    digest.update(data)
    return digest.hexdigest()


def file_id(content: Content) -> str:
    digest = hashlib.sha1(header("blob", content.size))
    for part in content.parts():
        digest.update(part)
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
        if mode not in _MODES:
            raise ValueError(f"it has an entry of mode {mode!r}")
        start = end + 21
        entries[name] = TreeEntry(_MODES[mode], data[end + 1 : start].hex())
    return entries


def encode_loose(kind: Kind, content: Content) -> Iterator[bytes]:
    parts = iter(content.parts())
    first = next(parts, b"")
    deflate = zlib.compressobj(_worthwhile(first, 1))
    yield deflate.compress(header(kind, content.size)) + deflate.compress(first)
    yield from map(deflate.compress, parts)
    yield deflate.flush()


def inflated(parts: Iterable[bytes]) -> Iterator[bytes]:
    """What the zlib stream at the start of `parts` holds. Raises `zlib.error` if it is cut off."""
    inflate = zlib.decompressobj()
    for part in parts:
        while data := inflate.decompress(part, PART):
            yield data
            if inflate.eof:
                return
            part = inflate.unconsumed_tail
        if inflate.eof:
            return
    raise zlib.error("it is cut off")


def _worthwhile(data: bytes, level: int) -> int:
    """`level`, or 0 for data that is compressed already, on which zlib is slowest."""
    if len(data) < 1 << 13 or (data[:64].isascii() and data[-64:].isascii()):
        return level
    # Of 128 random bytes about 100 differ, and of most other data far fewer.
    if len(set(data[:: len(data) >> 7])) < 85:
        return level
    length = min(len(data) >> 7, 400)
    sample = b"".join(data[at : at + length] for at in range(0, len(data), len(data) // 8))
    return level if len(_deflated(sample, 1)) < len(sample) * 0.97 else 0


def _deflated(data: bytes, level: int) -> bytes:
    """Compresses a small file with small tables, as clearing the usual ones takes longer."""
    if len(data) >= 1 << 12:
        return zlib.compress(data, _worthwhile(data, level))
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
        self._add(oid, OFFSET_DELTA, bytes(reversed(base)), delta)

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
        head = struct.pack(">4s257I", b"\xfftOc", 2, *accumulate(firsts[n] for n in range(256)))
        tables = struct.pack(f">{2 * len(ids)}I{len(large)}Q", *crcs, *small, *large)
        index = b"".join([head, *ids, tables, checksum])
        return index + hashlib.sha1(index).digest()


def git_mode(mode: int) -> str:
    return LINK if stat.S_ISLNK(mode) else EXECUTABLE if mode & stat.S_IXUSR else FILE


def delta(base: bytes, data: bytes) -> bytes | None:
    """What turns `base` into `data`, if that saves a quarter of it or more."""
    most = len(data) * 3 // 4
    if max(len(base), len(data)) > MOST_IN_MEMORY or len(base) < len(data) - most:
        return None
    out, done = bytearray(_size(len(base)) + _size(len(data))), 0
    for start, source, length in _copies(base, data):
        out += _insert(data[done:start]) + _copy(source, length)
        done = start + length
        if len(out) > most:
            return None
    out += _insert(data[done:])
    return bytes(out) if len(out) <= most else None


def _copies(base: bytes, data: bytes) -> Iterator[tuple[int, int, int]]:
    """Runs that both have, in order: where in `data`, where in `base`, and how long."""
    head = _shared(base, 0, data, 0)
    tail = _shared(base[head:][::-1], 0, data[head:][::-1], 0)
    end = len(data) - tail
    yield 0, 0, head
    pieces = _PIECE.findall(base, head, len(base) - tail)
    places = dict(zip(pieces, accumulate(map(len, pieces), initial=head), strict=False))
    at, middle = head, data[:end]
    while piece := _PIECE.match(middle, at):
        source = places.get(piece[0]) if len(piece[0]) >= _SHORTEST_COPY else None
        if source is None:
            at = piece.end()
        else:
            length = _shared(base, source, middle, at)
            yield at, source, length
            at += length
    yield end, len(base) - tail, tail


def _shared(a: bytes, i: int, b: bytes, j: int) -> int:
    """How many bytes are the same from `a[i]` and `b[j]` on."""
    most, same, step = min(len(a) - i, len(b) - j), 0, 256
    while size := min(step, most - same):
        x, y = a[i + same : i + same + size], b[j + same : j + same + size]
        if x != y:
            differing = int.from_bytes(x) ^ int.from_bytes(y)
            return same + size - (differing.bit_length() + 7) // 8
        same, step = same + size, min(step * 2, 1 << 14)
    return same


def _size(number: int) -> bytes:
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def _insert(data: bytes) -> bytes:
    parts = (data[at : at + _LONGEST_INSERT] for at in range(0, len(data), _LONGEST_INSERT))
    return b"".join(bytes([len(part)]) + part for part in parts)


def _copy(source: int, length: int) -> bytes:
    out = bytearray()
    for at in range(0, length, _LONGEST_COPY):
        size = min(length - at, _LONGEST_COPY)
        fields = (source + at).to_bytes(4, "little") + size.to_bytes(2, "little")
        out.append(128 | sum(1 << bit for bit, byte in enumerate(fields) if byte))
        out += fields.replace(b"\0", b"")
    return bytes(out)
