"""A careful JSON parser, which says why a value has no canonical form."""

import json
import math
from codecs import BOM_UTF8
from collections import Counter
from typing import Any

from korg.ledger.canonical import MAX_SAFE_INTEGER, Json
from korg.ledger.parsing import MAX_DEPTH
from korg.text import one_line

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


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


_decode = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer).decode


def parse(data: bytes) -> object:
    """Raises ValueError. What it returns may still have a flaw."""
    try:
        return _decode(data.removeprefix(BOM_UTF8).decode())
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
