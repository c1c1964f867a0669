"""Members of untrusted JSON. Each reader gives nothing for a value of the wrong type."""

from typing import Any

from korg.ledger.canonical import Json


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_integer(value: object) -> int | None:
    # To Python, true and 1.0 both equal 1.
    return value if type(value) is int else None


def as_text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
