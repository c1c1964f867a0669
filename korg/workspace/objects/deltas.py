"""Encodes an object as copies from another and new bytes: git's delta format (gitformat-pack)."""

import re
from collections.abc import Iterator
from itertools import accumulate

# Lines of text and entries of trees. Other data is cut at the same bytes, wherever they fall.
_PIECE = re.compile(rb"[^\n\0]*[\n\0]+|[^\n\0]+")
_LARGEST = 16 << 20
_SHORTEST_COPY = 8
_LONGEST_COPY = 0xFFFF
_LONGEST_INSERT = 127


def delta(base: bytes, data: bytes) -> bytes | None:
    """What turns `base` into `data`, if that saves a quarter of it or more."""
    most = len(data) * 3 // 4
    if max(len(base), len(data)) > _LARGEST or len(base) < len(data) - most:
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
