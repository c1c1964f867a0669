"""Members of untrusted JSON. Each reader gives nothing for a value of the wrong type."""

from collections.abc import Iterator
from typing import Any

from korg.ledger.canonical import Json
from korg.patterns import lazy_regex

_HEX_32_BYTES = lazy_regex("[0-9a-f]{64}")


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_integer(value: object) -> int | None:
    # To Python, true and 1.0 both equal 1.
    return value if type(value) is int else None


def as_text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_hex(value: object) -> str | None:
    """`value` if it is a hash or a public key: 64 lowercase hex digits."""
    return value if isinstance(value, str) and _HEX_32_BYTES.fullmatch(value) else None


def texts_in(value: object) -> Iterator[str]:
    """Each text in `value` at any depth, without the names of members."""
    if isinstance(value, str):
        yield value
    else:
        for item in as_list(value) or as_object(value).values():
            yield from texts_in(item)


def payload(event: Json) -> Json:
    """An event's body, from a nested envelope or a flat one."""
    nested = event.get("event")
    return nested if isinstance(nested, dict) else event
