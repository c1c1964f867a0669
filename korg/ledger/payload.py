"""From an event's fields to what is hashed, and back: redaction, safe values and blobs."""

from typing import Any

from korg.ledger import values
from korg.ledger.blobs import Blobs
from korg.ledger.canonical import Json, canonical
from korg.ledger.redaction import redact

INLINE_CHANGES = 20

_PATH_KEYS = ("path", "file_path")
_INLINE_OBJECT_BYTES = 32 * 1024


def pack(fields: Json, blobs: Blobs) -> Json:
    """The stored form of `fields`. Every blob that it points to is durable on return."""
    redacted: set[str] = set()
    refs: list[Json] = []
    packed = {}
    for name, value in fields.items():
        if name == "changes":
            # Paths and ids are matched against snapshots, so they are kept exactly.
            changes = values.encode(value)
            packed[name] = (
                changes if len(value) <= INLINE_CHANGES else blobs.stow(changes, name, refs)
            )
        else:
            packed[name] = _stow_field(
                values.encode(redact(value, name, redacted)), name, blobs, refs
            )
    if redacted:
        packed["redacted"] = blobs.stow(values.encode(sorted(redacted)), "redacted", refs)
    # Each blob is listed once, under the first field that holds it.
    listed: dict[str, Json] = {}
    packed["payload_refs"] = [ref for ref in refs if listed.setdefault(ref["sha256"], ref) is ref]
    return packed


def unpack(value: Any, blobs: Blobs) -> Any:
    """Any part of a stored event as it was given, less its secrets. Raises `MissingBlob`."""
    return values.decode(blobs.inflate(value))


def _stow_field(value: Any, name: str, blobs: Blobs, refs: list[Json]) -> Any:
    """An object such as `args` stays inline, so that its small members can be read at a glance."""
    if not isinstance(value, dict):
        return _stow(value, name, blobs, refs)
    members = {
        key: item if key in _PATH_KEYS else _stow(item, f"{name}.{key}", blobs, refs)
        for key, item in value.items()
    }
    inline = len(canonical(members)) <= _INLINE_OBJECT_BYTES
    return members if inline else blobs.stow(members, name, refs)


def _stow(value: Any, label: str, blobs: Blobs, refs: list[Json]) -> Any:
    """Innermost first, so that a long text is one blob however many values repeat it."""
    if isinstance(value, dict):
        value = {key: _stow(item, label, blobs, refs) for key, item in value.items()}
    elif isinstance(value, list):
        value = [_stow(item, label, blobs, refs) for item in value]
    elif not isinstance(value, str):
        return value
    return blobs.stow(value, label, refs)
