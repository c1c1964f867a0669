"""Stores and reads a ledger's large values directly."""

import hashlib
import json
from pathlib import Path

from korg.ledger.blobs import ValueReader


def unpack(ledger, value):
    """Any part of a stored event as it was given, less its secrets. Raises `MissingBlob`."""
    return ValueReader(ledger.blobs, exact=True).whole(value)


def with_texts(ledger_path, lines):
    """Each line's envelope with its texts in place, by docs/formats.md and without korg."""
    beside = Path(f"{ledger_path}.texts")
    openings = beside.read_bytes().split(b"\n") if beside.exists() else []
    known = {f"salted:{hashlib.sha256(each).hexdigest()}": each for each in openings}

    def fill(value):
        opening = known.get(str(value.get("_ref")))
        return json.loads(opening)[1] if opening else value

    read = [json.loads(line, object_hook=fill) for line in lines]
    return [each | {"texts": "shown"} if "texts" in each else each for each in read]


def put_blob(ledger, data):
    sha256 = hashlib.sha256(data).hexdigest()
    ledger.blobs.put_all({sha256: data})
    return sha256
