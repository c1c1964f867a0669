"""Reads from a pack without libgit2, which is slow to import, and holds a large object whole."""

import io
import mmap
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import BinaryIO

from korg.workspace.objects.formats import OFFSET_DELTA, PACK_TYPES, Kind, inflated, object_id
from korg.workspace.objects.pieces import LARGEST_UNCUT

IDS_START = 8 + 256 * 4

_KINDS = {number: kind for kind, number in PACK_TYPES.items()}
_LONGEST_CHAIN = 64
_LARGEST_READ_INDEX = 1 << 16


class PackIndexes:
    """Finds objects in the packs of a folder, also in those that came after it was made."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._indexes: dict[str, bytes | mmap.mmap] = {}
        self.deltas_applied = 0

    def find(self, oid: str) -> tuple[str, int] | None:
        """The path of a pack whose index lists the object, and its offset there."""
        wanted, known = bytes.fromhex(oid), set(self._indexes)
        for name in chain(known, self._load_others(known)):
            with suppress(struct.error):
                if offset := _offset_in(self._indexes[name], wanted):
                    return f"{self._folder}/{name.removesuffix('.idx')}.pack", offset
        return None

    def read_small(self, oid: str) -> tuple[Kind, bytes] | None:
        """The object, checked against its id. None if it is large, damaged or in no pack."""
        with suppress(OSError, ValueError, LookupError, zlib.error):
            if found := self.find(oid):
                with open(found[0], "rb") as pack:
                    kind, data, deltas = _read_at(pack, found[1], _LONGEST_CHAIN)
                self.deltas_applied += deltas
                return (kind, data) if object_id(kind, data) == oid else None
        return None

    def _load_others(self, known: set[str]) -> Iterator[str]:
        for name in os.listdir(self._folder):
            if name.endswith(".idx") and name not in known:
                with suppress(FileNotFoundError), open(f"{self._folder}/{name}", "rb") as file:
                    # A map holds a descriptor, and most indexes are small.
                    self._indexes[name] = (
                        file.read()
                        if os.fstat(file.fileno()).st_size <= _LARGEST_READ_INDEX
                        else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                    )
                if name in self._indexes:
                    yield name


def _offset_in(index: bytes | mmap.mmap, wanted: bytes) -> int | None:
    before, through = struct.unpack_from(">II", index, 4 + 4 * wanted[0])
    start = IDS_START + 20 * before * bool(wanted[0])
    if (place := index.find(wanted, start, IDS_START + 20 * through) - IDS_START) < 0:
        return None
    (count,) = struct.unpack_from(">I", index, IDS_START - 4)
    (offset,) = struct.unpack_from(">I", index, IDS_START + 24 * count + place // 5)
    if offset >> 31:
        at = IDS_START + 28 * count + 8 * (offset - (1 << 31))
        (offset,) = struct.unpack_from(">Q", index, at)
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


def _read_at(pack: BinaryIO, offset: int, most_deltas: int) -> tuple[Kind, bytes, int]:
    """The object, and how many deltas it took."""
    if (number := enter(pack, offset)) != OFFSET_DELTA or not most_deltas:
        return _KINDS[number], _small(inflated_from(pack)), 0
    distance, byte = -1, 128
    while byte & 128:
        byte = pack.read(1)[0]
        distance = distance + 1 << 7 | byte & 127
    delta = _small(inflated_from(pack))
    kind, base, deltas = _read_at(pack, offset - distance, most_deltas - 1)
    return kind, _small(_applied(io.BytesIO(delta), base)), deltas + 1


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
