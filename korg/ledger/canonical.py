"""The bytes that korg-ledger@v1 hashes and signs."""

import hashlib
import hmac
import json
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

Json = dict[str, Any]

ZERO_HASH = "0" * 64
MAX_SAFE_INTEGER = 2**53 - 1

# With these, orjson sorts keys by code point and refuses an integer beyond the safe ones.
SORTED_AND_SAFE = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER

_SCALARS = frozenset({str, int, bool, type(None)})

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def canonical(value: object, *, encoded: bool = False) -> bytes:
    """JSON with sorted keys, no spaces and ASCII only. orjson writes it where `json` agrees.

    A value that is `encoded` by `values.encode` holds no float, so none is looked for.
    """
    try:
        compact = orjson.dumps(value, option=SORTED_AND_SAFE)
        if needs_no_escapes(compact) and (encoded or _written_alike((value,))):
            return compact
    except orjson.JSONEncodeError:
        pass
    return _encode(value).encode("ascii")


def needs_no_escapes(compact: bytes) -> bool:
    """Whether orjson's output is free of the characters that only `json` escapes."""
    return compact.isascii() and 0x7F not in compact


def preimage(event: Mapping[str, Any]) -> bytes:
    return canonical({k: v for k, v in event.items() if k not in ("entry_hash", "event_sig")})


def entry_hash(preimage: bytes, hmac_key: bytes | None = None) -> str:
    if hmac_key is None:
        return hashlib.sha256(preimage).hexdigest()
    return hmac.new(hmac_key, preimage, "sha256").hexdigest()


def _written_alike(values: Iterable[Any]) -> bool:
    """Whether orjson writes these as `json` does. It differs for floats and other types."""
    for value in values:
        kind = type(value)
        if kind not in _SCALARS and not (
            _written_alike(value.values())
            if kind is dict
            else kind is list and _written_alike(value)
        ):
            return False
    return True
