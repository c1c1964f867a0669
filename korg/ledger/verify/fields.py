"""The hashes, keys and payload of an event that is not trusted yet."""

import re

from korg.ledger.canonical import Json

_HEX_32_BYTES = re.compile("[0-9a-f]{64}")


def as_hex(value: object) -> str | None:
    """A hash or a public key."""
    return value if isinstance(value, str) and _HEX_32_BYTES.fullmatch(value) else None


def payload(event: Json) -> Json:
    """What happened, from a nested envelope or a flat one."""
    nested = event.get("event")
    return nested if isinstance(nested, dict) else event
