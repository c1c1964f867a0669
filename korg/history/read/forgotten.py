"""What `korg forget` has erased, as the ledger tells it."""

import hmac
from pathlib import Path

from korg.history.events import Forgotten
from korg.ledger.ledger import Ledger
from korg.workspace.objects.marks import erased_ids


def forgotten(ledger: Ledger) -> tuple[set[str], set[str]]:
    """The ids of the file versions, and the hashes of the blobs. Some may be stored again since."""
    objects: set[str] = set()
    blobs: set[str] = set()
    veiled: set[str] = set()
    for erased in Forgotten.find(ledger):
        objects.update(erased.objects)
        blobs.update(erased.blobs)
        veiled.update(erased.veiled)
    if veiled:
        store = ledger.path.parent / "snapshots.git"
        objects.update(oid for oid in erased_ids(store) if veil(store, oid) in veiled)
    return objects, blobs


def veil(store: Path, oid: str) -> str:
    """Stands in for an id that no event has published, which could test guesses of the file."""
    return hmac.new((store / "salt").read_bytes(), oid.encode(), "sha256").hexdigest()
