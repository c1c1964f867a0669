"""The signed head: the last event that a ledger is known to have held."""

import os
from codecs import BOM_UTF8
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from korg.durable import create_file
from korg.ledger.canonical import canonical
from korg.ledger.keys import SigningKey, signature_holds

# One disk sector, which a disk writes whole or not at all.
_RECORD_BYTES = 512


@dataclass(frozen=True)
class Head:
    ledger_id: str
    seq: int
    entry_hash: str
    sig: str

    @classmethod
    def sign(cls, key: SigningKey, ledger_id: str, seq: int, entry_hash: str) -> "Head":
        return cls(ledger_id, seq, entry_hash, key.sign(_message(ledger_id, seq, entry_hash)))

    @classmethod
    def read(cls, path: Path) -> "Head | ValueError | None":
        """The head in a file, or the error if that holds none, or None if there is no such file."""
        try:
            return msgspec.json.decode(path.read_bytes().removeprefix(BOM_UTF8), type=cls)
        except FileNotFoundError:
            return None
        except (ValueError, msgspec.DecodeError) as error:
            return ValueError(str(error))

    def signed_by(self, signer: object) -> bool:
        message = _message(self.ledger_id, self.seq, self.entry_hash)
        return signature_holds(signer, self.sig, message)

    @cached_property
    def record(self) -> bytes:
        fields = {"ledger_id": self.ledger_id, "seq": self.seq, "entry_hash": self.entry_hash}
        return canonical(fields | {"sig": self.sig}).ljust(_RECORD_BYTES - 1) + b"\n"

    def write(self, path: Path) -> None:
        """Replace the head in place, without a sync.

        A head may lag, so after a power cut the old one is as good as the new. A rename would
        cost a second disk flush on every append. Hold the ledger's lock to read or write it.
        """
        record = self.record
        try:
            fd = os.open(path, os.O_WRONLY)
        except FileNotFoundError:
            create_file(path, record)
            return
        try:
            os.write(fd, record)
        finally:
            os.close(fd)


def read_record(path: Path) -> bytes | None:
    """Enough of the file to tell whether it is still a head's `record`."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        return os.read(fd, _RECORD_BYTES + 1)
    finally:
        os.close(fd)


def _message(ledger_id: str, seq: int, entry_hash: str) -> bytes:
    return canonical({"ledger_id": ledger_id, "seq": seq, "entry_hash": entry_hash})
