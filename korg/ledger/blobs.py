"""Keeps large values beside the ledger, where one can be erased, and reads stored values back."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from korg.durable import create_file, replace_files, sync_folder, sync_paths
from korg.errors import KorgError
from korg.ledger.untrusted import as_list
from korg.ledger.values import decode
from korg.patterns import lazy_regex

INLINE_BYTES = 1024

_REFERENCE = lazy_regex("(sha256|salted):([0-9a-f]{64})")
_RESTORE = "The chain is not affected; restore it from a backup of the store to read it."
_SAFE_SCALARS = ("_float", "_int", "_str")


class MissingBlob(KorgError):
    pass


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, sha256: str) -> Path:
        return self._folder.joinpath(sha256[:2], sha256)

    def put_all(self, blobs: Mapping[str, bytes]) -> None:
        """Store each durably, under its hash. Writing one again mends a damaged copy."""
        missing, found_in = {}, set()
        for sha256, data in blobs.items():
            path = self.path(sha256)
            with suppress(FileNotFoundError):
                if path.read_bytes() == data:
                    found_in.add(path.parent)
                    continue
            missing[path] = data
        replace_files(missing)
        # Its writer may have been killed before the name was on disk.
        sync_paths(found_in)

    def get(self, sha256: str) -> bytes:
        try:
            data = self.path(sha256).read_bytes()
        except FileNotFoundError:
            raise self.why_absent(f"Blob {sha256[:12]}", sha256) from None
        if hashlib.sha256(data).hexdigest() != sha256:
            raise MissingBlob(f"Blob {sha256[:12]} does not match its hash.", _RESTORE)
        return data

    def why_absent(self, what: str, sha256: str) -> MissingBlob:
        """The error for a blob or a text that the store lacks."""
        if self.is_forgotten(sha256):
            return MissingBlob(f"{what} was forgotten.", "`korg forget` erased it for good.")
        if self.is_withheld(sha256):
            hint = "Only the machine that pushed this history has it."
            return MissingBlob(f"{what} was withheld.", hint)
        return MissingBlob(f"{what} is not in the store.", _RESTORE)

    def erase(self, sha256: str) -> None:
        """Deletes a blob and leaves a mark, so that a reader can tell this from damage."""
        create_file(self._mark("forgotten", sha256), b"")
        self.remove(sha256)

    def remove(self, sha256: str) -> None:
        """Deletes a blob without a trace of its hash."""
        if (path := self.path(sha256)).exists():
            path.unlink()
            sync_folder(path.parent)

    def is_forgotten(self, sha256: str) -> bool:
        return self._mark("forgotten", sha256).exists()

    def mark_withheld(self, sha256: str) -> None:
        """Notes in a pulled history that the push left this blob out on purpose."""
        create_file(self._mark("withheld", sha256), b"")

    def is_withheld(self, sha256: str) -> bool:
        return self._mark("withheld", sha256).exists()

    def _mark(self, kind: str, sha256: str) -> Path:
        return self._folder.with_name(kind) / sha256


class ValueReader:
    """Undoes blobs and safe forms. A lost blob or text raises if `exact`, else is a note."""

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
                return self._blob(found[1], found[2], bool(stored.get("json")))
            if len(stored) != 1:
                return stored
            [(form, inner)] = stored.items()
            if form == "_pairs":
                pairs = map(self.top, as_list(self.top(inner)))
                return {self.top(key): item for key, item in pairs}
            if form in _SAFE_SCALARS and type(digits := self.top(inner)) is str:
                return decode({form: digits})
        except (TypeError, ValueError):
            # Another program wrote it, or the blob with its digits is gone.
            pass
        return stored

    def _blob(self, kind: str, sha256: str, is_json: bool) -> Any:
        try:
            # A text that is there has been put in place already.
            if kind == "salted" and self._blobs:
                raise self._blobs.why_absent("A text", sha256)
            if kind == "salted":
                raise MissingBlob("A text is not in this copy.")
            if self._blobs is None:
                raise MissingBlob("in a blob")
            data = self._blobs.get(sha256)
        except MissingBlob as error:
            if self._exact:
                raise
            return f"[{error.message}]"
        return self.top(json.loads(data)) if is_json else data.decode(errors="replace")
