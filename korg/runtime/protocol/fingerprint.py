"""A name for a value that is the same before it is recorded and after it is read back."""

import hashlib

import msgspec

from korg.ledger.canonical import canonical
from korg.ledger.redaction import redact
from korg.ledger.values import encode


def fingerprint(*values: object) -> str:
    stored = encode(redact(msgspec.to_builtins(values), "", set()))
    return hashlib.sha256(canonical(stored)).hexdigest()[:24]
