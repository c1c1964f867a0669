"""What `korg forget` has erased, as the ledger tells it."""

from korg.history.travel import FORGOTTEN
from korg.ledger.ledger import Ledger


def forgotten(ledger: Ledger) -> tuple[set[str], set[str]]:
    """The ids of the file versions, and the hashes of the blobs."""
    objects: set[str] = set()
    blobs: set[str] = set()
    for event in ledger.find(type=FORGOTTEN):
        objects.update(ledger.unpack(event.body["objects"]))
        blobs.update(ledger.unpack(event.body["blobs"]))
    return objects, blobs
