"""Turns an event's fields into what is stored: without secrets, in safe forms, with blobs."""

import hashlib
from typing import Any

from korg.ledger import values
from korg.ledger.blobs import INLINE_BYTES
from korg.ledger.canonical import Json, canonical
from korg.ledger.redaction import may_hold_secret, redact
from korg.ledger.secret_values import NO_VALUES, SecretValues
from korg.ledger.texts import PATH_KEYS

INLINE_CHANGES = 20

_INLINE_OBJECT_BYTES = 32 * 1024
# A character has four bytes at most.
_SURELY_INLINE = INLINE_BYTES // 4


def pack(fields: Json, known: SecretValues = NO_VALUES) -> tuple[Json, dict[str, bytes]]:
    """The stored form of `fields`, and by hash the blobs that must be stored before it."""
    redacted: set[str] = set()
    if may_hold_secret(fields, known):
        # Paths and ids are matched against snapshots, so they are kept exactly.
        fields = {
            name: redact(value, name, redacted, known)
            if name != "changes" and may_hold_secret(value, known)
            else value
            for name, value in fields.items()
        }
    packed, large = values.encode_members(fields, 0), _EventBlobs()
    if len(canonical(packed, encoded=True)) > INLINE_BYTES:
        packed = {name: large.field(value, name) for name, value in packed.items()}
    if redacted:
        packed["redacted"] = large.whole(values.encode(sorted(redacted)), "redacted")
    packed["payload_refs"] = large.refs
    return packed, large.blobs


class _EventBlobs:
    """The blobs of one event. Each is listed once, under the first field that holds it."""

    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}
        self.refs: list[Json] = []

    def field(self, value: Any, name: str) -> Any:
        """Moves a field's large values to blobs. Small members of an object stay inline."""
        if name == "changes":
            return value if len(value) <= INLINE_CHANGES else self.whole(value, name)
        if not isinstance(value, dict):
            return self._parts(value, name)
        # A certificate holds no blobs of these, and must show them.
        kept = ("gaps",) if name == "sandbox" else PATH_KEYS
        members = {
            key: item if key in kept else self._parts(item, f"{name}.{key}")
            for key, item in value.items()
        }
        inline = len(canonical(members, encoded=True)) <= _INLINE_OBJECT_BYTES
        return members if inline else self.whole(members, name)

    def whole(self, value: Any, label: str) -> Any:
        """`value` itself if it is small, else a reference."""
        is_text = isinstance(value, str)
        data = value.encode() if is_text else canonical(value, encoded=True)
        if len(data) <= INLINE_BYTES:
            return value
        sha256 = hashlib.sha256(data).hexdigest()
        if sha256 not in self.blobs:
            self.blobs[sha256] = data
            self.refs.append({"sha256": sha256, "size_bytes": len(data), "label": label[:128]})
        reference = {"_ref": f"sha256:{sha256}", "size_bytes": len(data)}
        return reference if is_text else reference | {"json": True}

    def _parts(self, value: Any, label: str) -> Any:
        """Moves values to blobs innermost first, so that a repeated long text is one blob."""
        if isinstance(value, dict):
            value = {key: self._parts(item, label) for key, item in value.items()}
        elif isinstance(value, list):
            value = [self._parts(item, label) for item in value]
        elif not isinstance(value, str) or len(value) <= _SURELY_INLINE:
            return value
        return self.whole(value, label)
