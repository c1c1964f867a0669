"""Large values, kept beside the ledger so that one can be erased without breaking the chain."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from korg.durable import create_file, replace_files, sync_folder
from korg.errors import KorgError

INLINE_BYTES = 1024

_REFERENCE = re.compile("sha256:([0-9a-f]{64})")


class MissingBlob(KorgError):
    pass


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, sha256: str) -> Path:
        return self._folder.joinpath(sha256[:2], sha256)

    def put(self, data: bytes) -> str:
        sha256 = hashlib.sha256(data).hexdigest()
        self.put_all({sha256: data})
        return sha256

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
        for folder in found_in:
            sync_folder(folder)

    def get(self, sha256: str) -> bytes:
        hint = "The chain is not affected; restore the blobs folder from a backup to read it."
        try:
            data = self.path(sha256).read_bytes()
        except FileNotFoundError:
            if self.is_forgotten(sha256):
                hint = "`korg forget` erased it for good."
                raise MissingBlob(f"Blob {sha256[:12]} was forgotten.", hint) from None
            if self.is_withheld(sha256):
                hint = "Only the machine that pushed this history has it."
                raise MissingBlob(f"Blob {sha256[:12]} was withheld.", hint) from None
            raise MissingBlob(f"Blob {sha256[:12]} is not in the store.", hint) from None
        if hashlib.sha256(data).hexdigest() != sha256:
            raise MissingBlob(f"Blob {sha256[:12]} does not match its hash.", hint)
        return data

    def erase(self, sha256: str) -> None:
        """Deletes a blob and leaves a mark, so that a reader can tell this from damage."""
        create_file(self._mark(sha256), b"")
        if (path := self.path(sha256)).exists():
            path.unlink()
            sync_folder(path.parent)

    def is_forgotten(self, sha256: str) -> bool:
        return self._mark(sha256).exists()

    def mark_withheld(self, sha256: str) -> None:
        """Notes in a pulled history that the push left this blob out on purpose."""
        create_file(self._folder.with_name("withheld") / sha256, b"")

    def is_withheld(self, sha256: str) -> bool:
        return (self._folder.with_name("withheld") / sha256).exists()

    def _mark(self, sha256: str) -> Path:
        return self._folder.with_name("forgotten") / sha256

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
