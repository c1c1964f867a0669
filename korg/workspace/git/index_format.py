"""The paths in a git index (gitformat-index). libgit2's Python objects take far longer."""

import hashlib
import struct

_HASH = 20
# An entry's times, inode, mode, owner, size and object id.
_BEFORE_FLAGS = 40 + _HASH
_EXTENDED = 0x40


def index_paths(data: bytes) -> list[bytes] | None:
    """None unless it is a whole and sound SHA-1 index, neither split nor sparse."""
    body, checksum = data[:-_HASH], data[-_HASH:]
    # With `index.skipHash`, git writes zeros.
    if any(checksum) and checksum != hashlib.sha1(body).digest():
        return None
    try:
        signature, version, count = struct.unpack_from(">4sII", body)
        if signature != b"DIRC" or version not in (2, 3, 4):
            return None
        paths, at = _entries(body, count, compressed=version == 4)
        while at < len(body):
            name, size = struct.unpack_from(">4sI", body, at)
            if not name[:1].isupper():  # An extension that changes what the entries mean.
                return None
            at += 8 + size
    except (struct.error, IndexError, ValueError):
        return None
    return sorted(paths) if at == len(body) else None


def _entries(body: bytes, count: int, *, compressed: bool) -> tuple[list[bytes], int]:
    """Also where they end."""
    paths, path, at = [], b"", 12
    for _ in range(count):
        start = at + _BEFORE_FLAGS + (4 if body[at + _BEFORE_FLAGS] & _EXTENDED else 2)
        if compressed:
            dropped = body[start] & 127
            while body[start] & 128:
                start += 1
                dropped = (dropped + 1) << 7 | body[start] & 127
            end = body.index(0, start + 1)
            path, at = path[: len(path) - dropped] + body[start + 1 : end], end + 1
        else:
            end = body.index(0, start)
            path, at = body[start:end], at + ((end - at + 8) & ~7)
        paths.append(path)
    return paths, at
