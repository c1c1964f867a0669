"""Large values, kept beside the ledger so that one can be erased without breaking the chain."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from korg.durable import create_file, replace_file, sync_folder
from korg.errors import KorgError
from korg.ledger.canonical import Json, canonical

INLINE_BYTES = 1024

_REFERENCE = re.compile("sha256:([0-9a-f]{64})")


class MissingBlob(KorgError):
    pass


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, sha256: str) -> Path:
        return self._folder / sha256[:2] / sha256

    def put(self, data: bytes) -> str:
        """Store `data` durably. Writing it again mends a damaged copy."""
        sha256 = hashlib.sha256(data).hexdigest()
        try:
            self.get(sha256)
        except MissingBlob:
            replace_file(self.path(sha256), data)
        return sha256

    def get(self, sha256: str) -> bytes:
        hint = "The chain is not affected; restore the blobs folder from a backup to read it."
        try:
            data = self.path(sha256).read_bytes()
        except FileNotFoundError:
            if self.is_forgotten(sha256):
                hint = "`korg forget` erased it for good."
                raise MissingBlob(f"Blob {sha256[:12]} was forgotten.", hint) from None
            raise MissingBlob(f"Blob {sha256[:12]} is not in the store.", hint) from None
        if hashlib.sha256(data).hexdigest() != sha256:
            raise MissingBlob(f"Blob {sha256[:12]} does not match its hash.", hint)
        return data

    def erase(self, sha256: str) -> None:
        """A mark stays, so that a reader can tell this from damage."""
        create_file(self._mark(sha256), b"")
        if (path := self.path(sha256)).exists():
            path.unlink()
            sync_folder(path.parent)

    def is_forgotten(self, sha256: str) -> bool:
        return self._mark(sha256).exists()

    def _mark(self, sha256: str) -> Path:
        return self._folder.with_name("forgotten") / sha256

    def stow(self, value: Any, label: str, payload_refs: list[Json]) -> Any:
        """`value` itself if it is small, else a reference, which `payload_refs` gains too."""
        is_text = isinstance(value, str)
        data = value.encode() if is_text else canonical(value)
        if len(data) <= INLINE_BYTES:
            return value
        sha256 = self.put(data)
        payload_refs.append({"sha256": sha256, "size_bytes": len(data), "label": label[:128]})
        reference = {"_ref": f"sha256:{sha256}", "size_bytes": len(data)}
        return reference if is_text else reference | {"json": True}

    def inflate(self, value: Any) -> Any:
        """`value` with each reference replaced by what it points to."""
        if isinstance(value, list):
            return [self.inflate(item) for item in value]
        if not isinstance(value, dict):
            return value
        if found := _REFERENCE.fullmatch(str(value.get("_ref"))):
            data = self.get(found[1])
            if value.get("json"):
                return self.inflate(json.loads(data))
            return data.decode(errors="replace")
        return {key: self.inflate(item) for key, item in value.items()}
