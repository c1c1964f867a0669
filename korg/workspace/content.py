"""Hands a file's bytes on in parts, so that no large file is ever in memory whole."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

PART = 1 << 20
# No more of one file is read at once. Beyond it, text is not merged or blamed line by line.
MOST_IN_MEMORY = 16 << 20
# So much of a file tells whether it is binary.
TELLING_BYTES = 8000


class Content(Struct, frozen=True):
    """`size` bytes. Each call of `parts` reads them anew; they count only if it reaches its end."""

    size: int
    parts: Callable[[], Iterable[bytes]]

    @classmethod
    def of(cls, data: bytes) -> "Content":
        return cls(len(data), lambda: (data,))

    def whole(self) -> bytes:
        return b"".join(self.parts())


def is_binary(start: bytes) -> bool:
    """Whether git takes the file that starts with these bytes for binary."""
    return b"\0" in start[:TELLING_BYTES]


def stand_in(oid: str) -> bytes:
    """What to compare in place of a file over `MOST_IN_MEMORY`. It counts as binary."""
    return b"\0too large " + oid.encode()


def windows(parts: Iterable[bytes], overlap: int) -> Iterator[bytes]:
    """Stretches of the bytes, such that any `overlap` bytes in a row lie wholly in one of them."""
    held, size = list[bytes](), 0
    for part in parts:
        if size >= PART + 2 * overlap:
            yield (window := b"".join(held))
            held, size = [window[size - overlap :]], overlap
        held.append(part)
        size += len(part)
    yield b"".join(held)
