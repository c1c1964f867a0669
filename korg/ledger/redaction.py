"""Secrets are removed before an event is hashed, because nothing can be removed afterwards.

Only known shapes and secret-named variables are matched. Guessing by entropy would mangle hashes
and the opaque data that agents need back unchanged.
"""

from collections.abc import Sequence
from typing import Any

import orjson

from korg.ledger.secret_names import NAME_HINT, is_secret_flag, named_secrets, names_secret
from korg.ledger.secret_shapes import SHAPE_HINT, as_ascii, hints_at, shaped_secrets
from korg.ledger.values import check_depth

PLACEHOLDER = "[REDACTED:"

_SHORTEST_TEXT = len("://:x@")
_HEADERS = ("authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "api-key")
_HINT = f"{SHAPE_HINT}|{NAME_HINT}"
# Outside ASCII, these are the only letters that a name's pattern takes for ASCII ones.
_HINT_IN_JSON = f"{_HINT}|[\u0130\u0131\u017f\u212a]"


def may_hold_secret(value: Any) -> bool:
    """A quick test, which is false only if `redact` would change nothing.

    JSON keeps each hint whole, and puts a quote after each name, which makes a hint of that too.
    """
    try:
        return hints_at(_HINT_IN_JSON, orjson.dumps(value))
    except orjson.JSONEncodeError:
        return True


def redact_text(text: str) -> str:
    """`text` with a placeholder for each secret. Redacting the result changes nothing more."""
    while len(text) >= _SHORTEST_TEXT and hints_at(_HINT, as_ascii(text)):
        pieces, done = [], 0
        for start, end, kind in sorted([*shaped_secrets(text), *named_secrets(text)], key=_start):
            if start >= done:
                pieces += [text[done:start], f"{PLACEHOLDER}{kind}]"]
            done = max(done, end)
        clean = "".join([*pieces, text[done:]])
        if clean == text:
            break
        text = clean
    return text


def redact(value: Any, field: str, redacted: set[str], depth: int = 0) -> Any:
    """`value` without its secrets. `redacted` gains the dotted name of each field that had one."""
    check_depth(depth)
    if isinstance(value, dict):
        return _redact_object(value, field, redacted, depth + 1)
    if isinstance(value, list | tuple):
        return [
            _member(_name_in_list(value, at), item, f"{field}.{at}", redacted, depth + 1)
            for at, item in enumerate(value)
        ]
    if isinstance(value, str) and (text := redact_text(value)) != value:
        redacted.add(field)
        return text
    return value


def _redact_object(value: dict[Any, Any], field: str, redacted: set[str], depth: int) -> Any:
    clean: dict[Any, Any] = {}
    for key, item in value.items():
        stored = redact(key, field, redacted)
        # Two keys that were secrets keep a member each.
        if stored != key and (stored in clean or stored in value):
            stored = f"{stored}#{len(clean)}"
        name = value.get("name") if key == "value" else key
        clean[stored] = _member(name, item, f"{field}.{stored}", redacted, depth)
    return clean


def _member(name: object, value: Any, field: str, redacted: set[str], depth: int) -> Any:
    if isinstance(name, str) and isinstance(value, str) and names_secret(name, value):
        redacted.add(field)
        return f"{PLACEHOLDER}secret]"
    return redact(value, field, redacted, depth)


def _name_in_list(items: Sequence[Any], at: int) -> str | None:
    """The item before, if it is a command's flag or the first of a header's pair."""
    before, item = items[at - 1] if at else None, items[at]
    if not (isinstance(before, str) and isinstance(item, str)):
        return None
    if is_secret_flag(before) and not item.startswith("-"):
        return "secret"
    return before if len(items) == 2 and before.lower() in _HEADERS else None


def _start(span: tuple[int, int, str]) -> int:
    return span[0]
