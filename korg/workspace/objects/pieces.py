"""Cuts a large file into pieces at places that its content picks, so that versions share them.

Each piece is a blob, and so is each group of rows that name pieces. The file's **outline** names
its groups, and is kept under git's id of the whole file. No version rests on another.
"""

import hashlib
import re
import struct
from collections.abc import Callable, Iterable, Iterator

from korg.workspace.content import Content
from korg.workspace.objects.formats import header

# A file up to this size is one blob.
LARGEST_UNCUT = 256 << 10
# Begins each piece and group and no file that is stored uncut, so neither is taken for the other.
MARK = b"\0korg piece\0\x9d\x41\xe6\x27"

_SHORTEST, _LONGEST, _STRIDE = 8 << 10, 64 << 10, 4 << 10
# Each byte of a product with this depends on the 15 bytes before it: a rolling hash at C's speed.
_MIXER, _MIXED = 0x9E3779B97F4A7C15F39CC0605CEDC9, 16
# One place in 8,192.
_CUT = re.compile(rb"\x5a[\x10-\x17]")
_ROW = struct.Struct(">20sI")
_MOST_ROWS = 1024

# The id of a piece or group, and how many of the file's bytes it stands for.
Row = tuple[str, int]


def cut(content: Content, add: Callable[[bytes], str]) -> tuple[str, bytes]:
    """Gives `add` each piece and group, for its id. Returns the file's id and outline."""
    digest = hashlib.sha1(header("blob", content.size))
    groups: list[Row] = []
    rows: list[Row] = []
    left = content.size
    for piece in _pieces(content.parts()):
        digest.update(piece)
        rows.append((add(MARK + piece), len(piece)))
        left -= len(piece)
        # Groups end by content too, at one piece in 64, so a change makes few new ones.
        if rows[-1][0] < "04" or len(rows) == _MOST_ROWS or not left:
            groups.append((add(MARK + _encoded(rows)), sum(size for _, size in rows)))
            rows = []
    body = _encoded(groups)
    return digest.hexdigest(), body + _checksum(digest.hexdigest(), body)


def groups_in(oid: str, outline: bytes) -> list[Row]:
    """Raises ValueError unless that is a whole outline of the file `oid`."""
    if outline[-20:] != _checksum(oid, outline[:-20]):
        raise ValueError("its outline is not whole")
    return _decoded(outline[:-20])


def pieces_in(group: bytes, size: int) -> list[Row]:
    """Raises ValueError unless that is a group which stands for `size` bytes."""
    rows = _decoded(group[len(MARK) :][: _MOST_ROWS * _ROW.size])
    if sum(each for _, each in rows) != size:
        raise ValueError("a group of its pieces has the wrong size")
    return rows


def _pieces(parts: Iterable[bytes]) -> Iterator[bytes]:
    data, start = b"", 0
    for part in parts:
        data, start = data[start:] + part, 0
        while len(data) - start >= _LONGEST:
            yield data[start : (start := _end_of_piece(data, start))]
    while start < len(data):
        yield data[start : (start := _end_of_piece(data, start))]


def _end_of_piece(data: bytes, start: int) -> int:
    end = min(start + _LONGEST, len(data))
    for at in range(start + _SHORTEST, end, _STRIDE):
        stretch = data[at - _MIXED : at + _STRIDE]
        product = int.from_bytes(stretch, "little") * _MIXER
        hashes = product.to_bytes(len(stretch) + _MIXED, "little")
        if found := _CUT.search(hashes, _MIXED - 1, len(stretch)):
            return at - _MIXED + found.end()
    return end


def _encoded(rows: Iterable[Row]) -> bytes:
    return b"".join(_ROW.pack(bytes.fromhex(oid), size) for oid, size in rows)


def _decoded(data: bytes) -> list[Row]:
    rows = [] if len(data) % _ROW.size else [(raw.hex(), n) for raw, n in _ROW.iter_unpack(data)]
    if not (rows and all(size for _, size in rows)):
        raise ValueError("a list of its pieces cannot be read")
    return rows


def _checksum(oid: str, body: bytes) -> bytes:
    return hashlib.sha1(oid.encode() + body).digest()
