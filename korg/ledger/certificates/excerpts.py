"""Some of a ledger's events as a chain of their own, from which the originals can be rebuilt."""

from collections.abc import Iterable, Iterator

from korg.ledger.canonical import ZERO_HASH, Json, entry_hash, preimage

ORIGIN = "korg_origin"
FRESH_KEYS = ("prev_hash", "entry_hash")
ORIGIN_KEYS = (*FRESH_KEYS, "session_prev_hash", "signer", "event_sig")


def relink(originals: Iterable[Json]) -> Iterator[Json]:
    previous = ZERO_HASH
    for original in originals:
        event = {key: value for key, value in original.items() if key not in ORIGIN_KEYS}
        event |= {ORIGIN: {key: original.get(key) for key in ORIGIN_KEYS}, "prev_hash": previous}
        previous = entry_hash(preimage(event))
        yield event | {"entry_hash": previous}


def original_of(event: Json) -> Json | None:
    """None unless `event` has the form that `relink` gives."""
    origin = event.get(ORIGIN)
    if not (isinstance(origin, dict) and origin.keys() == set(ORIGIN_KEYS)):
        return None
    rest = {key: value for key, value in event.items() if key not in (ORIGIN, *FRESH_KEYS)}
    # A second `signer` would be shown by other readers, and covered by no original signature.
    if rest.keys() & origin.keys() or not all(isinstance(each, str) for each in origin.values()):
        return None
    return rest | origin
