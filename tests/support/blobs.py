"""Stores and reads a ledger's large values directly."""

import hashlib

from korg.ledger.blobs import ValueReader


def unpack(ledger, value):
    """Any part of a stored event as it was given, less its secrets. Raises `MissingBlob`."""
    return ValueReader(ledger.blobs, exact=True).whole(value)


def put_blob(ledger, data):
    sha256 = hashlib.sha256(data).hexdigest()
    ledger.blobs.put_all({sha256: data})
    return sha256
