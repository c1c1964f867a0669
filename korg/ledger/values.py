"""A reversible form for values that not every verifier can hash.

A float, an integer beyond 2^53 - 1 and a string with a lone surrogate each become an object with
one reserved key. An object that already looks like one of these is wrapped, so nothing is
ambiguous. docs/formats.md has the table.
"""

import re
from typing import Any

from korg.errors import KorgError
from korg.ledger.canonical import MAX_SAFE_INTEGER, Json

MAX_DEPTH = 60

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_RESERVED = frozenset({"_float", "_int", "_str", "_pairs", "_ref"})


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise KorgError(
            f"An event cannot nest values more than {MAX_DEPTH} levels deep.",
            "Flatten the value, or pass it as text.",
        )


def encode(value: Any, depth: int = 0) -> Any:
    check_depth(depth)
    if isinstance(value, str):
        safe = value.isascii() or not _SURROGATE.search(value)
        return value if safe else {"_str": value.encode("utf-8", "surrogatepass").hex()}
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return value if abs(value) <= MAX_SAFE_INTEGER else {"_int": hex(value)}
    if isinstance(value, float):
        return {"_float": repr(value)}
    if isinstance(value, dict):
        # Raises the `TypeError` for a key that is not a string.
        keys = "".join(value)
        if not _RESERVED.isdisjoint(value) or (not keys.isascii() and _SURROGATE.search(keys)):
            return {"_pairs": encode(list(value.items()), depth + 1)}
        return encode_members(value, depth + 1)
    if isinstance(value, list | tuple):
        return [encode(item, depth + 1) for item in value]
    raise TypeError(f"{type(value).__name__} is not a JSON value")


def encode_members(members: Json, depth: int) -> Json:
    """`encode` for each value at that depth, without a call for the usual ones."""
    encoded = dict(members)
    for key, item in members.items():
        kind = type(item)
        usual = (
            item.isascii()
            if kind is str
            else kind is bool or (kind is int and abs(item) <= MAX_SAFE_INTEGER)
        )
        if not usual or depth > MAX_DEPTH:
            encoded[key] = encode(item, depth)
    return encoded


def decode(value: Any) -> Any:
    match value:
        case {"_float": str(text)}:
            return float(text)
        case {"_int": str(digits)}:
            return int(digits, 16)
        case {"_str": str(digits)}:
            return bytes.fromhex(digits).decode("utf-8", "surrogatepass")
        case {"_pairs": list(pairs)}:
            return dict(decode(pairs))
        case dict():
            return {key: decode(item) for key, item in value.items()}
        case list():
            return [decode(item) for item in value]
    return value
