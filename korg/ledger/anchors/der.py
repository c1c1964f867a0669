"""Just enough DER to take a time stamp's outer layers apart. The library reads what is signed."""

SEQUENCE = 0x30


def parts(value: bytes) -> list[bytes]:
    """The encoded values inside an encoded value. `ValueError` if it is not made of values."""
    at, end = _span(value, 0)
    if end != len(value):
        raise ValueError("bytes follow the value")
    found = []
    while at < end:
        _, stop = _span(value, at)
        found.append(value[at:stop])
        at = stop
    return found


def joined(tag: int, values: list[bytes]) -> bytes:
    body = b"".join(values)
    if len(body) < 0x80:
        return bytes([tag, len(body)]) + body
    length = len(body).to_bytes((len(body).bit_length() + 7) // 8, "big")
    return bytes([tag, 0x80 + len(length)]) + length + body


def _span(data: bytes, at: int) -> tuple[int, int]:
    """Where the contents of the value at `at` start and end."""
    _, length = data[at : at + 2]
    start = at + 2
    if length >= 0x80:
        start += length - 0x80
        length = int.from_bytes(data[at + 2 : start], "big")
    if start + length > len(data):
        raise ValueError("a value is cut off")
    return start, start + length
