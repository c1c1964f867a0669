"""The bytes that korg-ledger@v1 hashes and signs."""

import hashlib
import hmac
import json
from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]

ZERO_HASH = "0" * 64
MAX_SAFE_INTEGER = 2**53 - 1

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def canonical(value: object) -> bytes:
    """Sorted keys, no spaces, ASCII only."""
    return _encode(value).encode("ascii")


def preimage(event: Mapping[str, Any]) -> bytes:
    return canonical({k: v for k, v in event.items() if k not in ("entry_hash", "event_sig")})


def entry_hash(preimage: bytes, hmac_key: bytes | None = None) -> str:
    if hmac_key is None:
        return hashlib.sha256(preimage).hexdigest()
    return hmac.new(hmac_key, preimage, "sha256").hexdigest()
