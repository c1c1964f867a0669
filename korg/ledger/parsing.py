"""Parses JSON: quickly where a line is beyond doubt, else with care to say what its flaw is."""

import json
import math
import re
from codecs import BOM_UTF8
from collections import Counter
from typing import Any, NoReturn

import msgspec
import orjson

from korg.ledger.canonical import MAX_SAFE_INTEGER, SORTED_AND_SAFE, Json
from korg.text import one_line

MAX_DEPTH = 128

# What `decode` and `orjson.dumps` raise at a line that they refuse.
REFUSED = (ValueError, TypeError, RecursionError, msgspec.DecodeError)

_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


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


def find_flaw(value: object, depth: int = 1) -> str | None:
    """Why parsed JSON has no canonical form that all readers agree on, if it has none."""
    if isinstance(value, str):
        return None
    if isinstance(value, int):
        return "an integer is outside ±(2^53-1)" if abs(value) > MAX_SAFE_INTEGER else None
    if isinstance(value, float):
        return None if math.isfinite(value) else "a number is NaN, infinite or too large"
    if isinstance(value, _RepeatedKey):
        return f'the key "{one_line(value.key, 40)}" appears twice in one object'
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            return _TOO_DEEP
        for child in value.values() if isinstance(value, dict) else value:
            if flaw := find_flaw(child, depth + 1):
                return flaw
    return None


class _RepeatedKey(Json):
    """An object that gave `key` twice. Parsing goes on, so that the event can be named."""

    key: str


def _object(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) == len(pairs):
        return value
    repeated = _RepeatedKey(value)
    repeated.key = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return repeated


def _integer(digits: str) -> float:
    # `int` refuses thousands of digits, which would hide the event that holds them.
    return int(digits) if len(digits) < 100 else math.inf


_decode_carefully = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer).decode


def parse(data: bytes) -> object:
    """Parses JSON or raises ValueError. The result may still have a flaw for `find_flaw`."""
    try:
        return _decode_carefully(data.removeprefix(BOM_UTF8).decode())
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
