"""Reads a stored value back: its blobs, and the safe forms of docs/formats.md."""

import json
import re
from typing import Any

from korg.ledger import values
from korg.ledger.blobs import Blobs, MissingBlob
from korg.ledger.untrusted import as_list

_REFERENCE = re.compile("sha256:([0-9a-f]{64})")
_SAFE_SCALARS = ("_float", "_int", "_str")


class ValueReader:
    """If a blob cannot be read, an `exact` reader raises `MissingBlob`. Others give a note."""

    def __init__(self, blobs: Blobs | None, exact: bool) -> None:
        self._blobs, self._exact = blobs, exact

    def whole(self, stored: Any) -> Any:
        value = self.top(stored)
        if type(value) is dict:
            return {key: self.whole(item) for key, item in value.items()}
        return [self.whole(item) for item in value] if type(value) is list else value

    def top(self, stored: Any) -> Any:
        """The value with its members still as stored, so that their blobs are not read."""
        if type(stored) is not dict:
            return stored
        try:
            if "_ref" in stored and (found := _REFERENCE.fullmatch(str(stored["_ref"]))):
                return self._blob(found[1], bool(stored.get("json")))
            if len(stored) != 1:
                return stored
            [(form, inner)] = stored.items()
            if form == "_pairs":
                pairs = map(self.top, as_list(self.top(inner)))
                return {self.top(key): item for key, item in pairs}
            if form in _SAFE_SCALARS and type(digits := self.top(inner)) is str:
                return values.decode({form: digits})
        except (TypeError, ValueError):
            # Another program wrote it, or the blob with its digits is gone.
            pass
        return stored

    def _blob(self, sha256: str, is_json: bool) -> Any:
        try:
            if self._blobs is None:
                raise MissingBlob("in a blob")
            data = self._blobs.get(sha256)
        except MissingBlob as error:
            if self._exact:
                raise
            return f"[{error.message}]"
        return self.top(json.loads(data)) if is_json else data.decode(errors="replace")
