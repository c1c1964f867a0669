"""The hash chain: each event's own hash, and its link to the event before."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from korg.ledger.canonical import ZERO_HASH, Json, entry_hash, preimage
from korg.ledger.reading import Entry
from korg.ledger.verify.fields import as_hex, as_integer
from korg.ledger.verify.verdict import Verdict


class Link(NamedTuple):
    """An event in the chain. One that is not `intact` has been reported already."""

    name: str
    event: Json
    seq: int | None
    stored_hash: str | None
    preimage: bytes
    intact: bool


def check_chain(
    entries: Iterable[Entry], hmac_key: bytes | None, verdict: Verdict
) -> Iterator[Link]:
    verdict.ran("chain")
    expected: str | None = ZERO_HASH
    mismatches = 0
    for entry in entries:
        link = _link(entry, hmac_key)
        if entry.flaw:
            verdict.fail("chain", f"{link.name}: {entry.flaw}")
        elif "entry_hash" not in link.event:
            verdict.fail("chain", f"{link.name}: missing entry_hash (the event is not chained)")
        else:
            if expected and link.event.get("prev_hash") != expected:
                verdict.fail(
                    "chain",
                    f"{link.name}: prev_hash breaks the chain "
                    "(an event was inserted, deleted or reordered)",
                )
            if not link.intact:
                mismatches += 1
                verdict.fail("chain", f"{link.name}: entry_hash mismatch (content was tampered)")
        # Follow the stored hash, so that one edit gives one problem.
        expected = verdict.tip = link.stored_hash
        verdict.event_count += 1
        yield link
    if verdict.event_count == 0:
        verdict.fail("chain", f"the {verdict.kind} holds no events")
    elif mismatches == verdict.event_count:
        verdict.notes.append(
            "No hash matches. The HMAC key may be wrong, or the chain may have none."
            if hmac_key
            else "No hash matches. If the chain has an HMAC key, give it with --key."
        )


def _link(entry: Entry, hmac_key: bytes | None) -> Link:
    place, event, flaw = entry
    seq = as_integer(event.get("seq_id"))
    stored_hash = as_hex(event.get("entry_hash"))
    hashed = b"" if flaw else preimage(event)
    intact = not flaw and entry_hash(hashed, hmac_key) == stored_hash
    return Link(place if seq is None else f"seq {seq}", event, seq, stored_hash, hashed, intact)
