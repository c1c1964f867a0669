"""A quick parser for the lines that are beyond doubt. `flaws` judges all others."""

import re
from typing import NoReturn

import msgspec
import orjson

from korg.ledger.canonical import SORTED_AND_SAFE, Json

MAX_DEPTH = 128

# What `decode` and `orjson.dumps` raise at a line that they refuse.
REFUSED = (ValueError, TypeError, RecursionError, msgspec.DecodeError)

_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


def _refuse_float(text: str) -> NoReturn:
    raise ValueError(text)


# Not orjson's parser, which cannot report a float, and turns a large integer into one.
decode = msgspec.json.Decoder(dict, float_hook=_refuse_float).decode


def flawless_event(line: bytes) -> Json | None:
    """The line's object, if it is certain to have no flaw."""
    try:
        event = decode(line)
        compact = orjson.dumps(event, option=SORTED_AND_SAFE)
    except REFUSED:
        return None
    return event if is_flawless(line.rstrip(), compact) else None


def is_flawless(line: bytes, compact: bytes, keys_cut: int = 0, bytes_cut: int = 0) -> bool:
    """Whether `line` is certain to repeat no key and to nest no deeper than allowed.

    `compact` is its object as orjson writes it, less some members that took at least `bytes_cut`.
    """
    size = len(compact)
    # Nothing nests deeper than it has brackets. `replace` counts twice as fast as `count`.
    if size - len(compact.replace(b"{", b"").replace(b"[", b"")) > MAX_DEPTH:
        return False
    # No spelling is shorter than orjson's, so a line of that length has no room for another key.
    if len(line) == size + bytes_cut:
        return True
    # A repeated key is dropped with its colon, and only an escaped colon could make up for that.
    colons = compact.count(b":") + keys_cut
    return line.count(b":") == colons and not _ESCAPED_COLON.search(line)
