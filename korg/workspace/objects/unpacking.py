"""Reads from a pack without libgit2, which is slow to import, and holds a large object whole."""

import io
import mmap
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from korg.workspace.objects.formats import OFFSET_DELTA, PACK_TYPES, Kind, inflated, object_id
from korg.workspace.objects.pieces import LARGEST_UNCUT

IDS_START = 8 + 256 * 4

_KINDS = {number: kind for kind, number in PACK_TYPES.items()}
_LONGEST_CHAIN = 64


def read_small(indexes: list[Path], oid: str) -> tuple[Kind, bytes] | None:
    """The object, checked against its id. None if it is large, damaged, or in none of the packs."""
    for index in indexes:
        with suppress(OSError, ValueError, LookupError, struct.error, zlib.error):
            if offset := offset_in(index, oid):
                with open(index.with_suffix(".pack"), "rb") as pack:
                    kind, data = _read_at(pack, offset, _LONGEST_CHAIN)
                return (kind, data) if object_id(kind, data) == oid else None
    return None


def offset_in(index: Path, oid: str) -> int | None:
    with open(index, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        wanted, ends = bytes.fromhex(oid), (0, *struct.unpack_from(">256I", data, 8))
        start, end = (IDS_START + 20 * n for n in ends[wanted[0] : wanted[0] + 2])
        place = data.find(wanted, start, end) - IDS_START
        if place < 0:
            return None
        (offset,) = struct.unpack_from(">I", data, IDS_START + 24 * ends[-1] + place // 5)
        if offset >> 31:
            at = IDS_START + 28 * ends[-1] + 8 * (offset - (1 << 31))
            (offset,) = struct.unpack_from(">Q", data, at)
        return int(offset)


def enter(pack: BinaryIO, offset: int) -> int:
    """Moves past the size of the entry at `offset`, and returns the number of its type."""
    pack.seek(offset)
    first = byte = pack.read(1)[0]
    while byte & 128:
        byte = pack.read(1)[0]
    return first >> 4 & 7


def inflated_from(file: BinaryIO) -> Iterator[bytes]:
    return inflated(iter(partial(file.read, 1 << 16), b""))


def _read_at(pack: BinaryIO, offset: int, most_deltas: int) -> tuple[Kind, bytes]:
    if (number := enter(pack, offset)) != OFFSET_DELTA or not most_deltas:
        return _KINDS[number], _small(inflated_from(pack))
    distance, byte = -1, 128
    while byte & 128:
        byte = pack.read(1)[0]
        distance = distance + 1 << 7 | byte & 127
    delta = _small(inflated_from(pack))
    kind, base = _read_at(pack, offset - distance, most_deltas - 1)
    return kind, _small(_applied(io.BytesIO(delta), base))


def _applied(delta: BinaryIO, base: bytes) -> Iterator[bytes]:
    # It opens with two sizes.
    for _ in range(2):
        while delta.read(1)[0] & 128:
            pass
    for (code,) in iter(partial(delta.read, 1), b""):
        if code & 128:
            fields = bytes(delta.read(1)[0] if code >> bit & 1 else 0 for bit in range(7))
            start, size = int.from_bytes(fields[:4], "little"), int.from_bytes(fields[4:], "little")
            yield base[start : start + (size or 1 << 16)]
        else:
            yield delta.read(code)


def _small(parts: Iterator[bytes]) -> bytes:
    whole = bytearray()
    for part in parts:
        whole += part
        if len(whole) > LARGEST_UNCUT:
            raise ValueError("too large")
    return bytes(whole)
