"""Checks each event's own hash, and its link to the event before."""

from typing import NamedTuple

from korg.ledger.canonical import ZERO_HASH, Json, entry_hash, preimage
from korg.ledger.reading import FileEntry
from korg.ledger.untrusted import as_hex, as_integer
from korg.ledger.verify.stretches import Stretch
from korg.ledger.verify.verdict import Verdict


class Link(NamedTuple):
    """An event in the chain. One that is not `intact` has been reported already."""

    name: str
    event: Json
    seq: int | None
    stored_hash: str | None
    preimage: bytes
    intact: bool


class ChainCheck:
    def __init__(self, hmac_key: bytes | None, verdict: Verdict) -> None:
        self._hmac_key, self._verdict = hmac_key, verdict
        self._expected: str | None = ZERO_HASH
        self._mismatches = 0
        verdict.ran("chain")

    def check(self, entry: FileEntry) -> Link:
        link, verdict = _link(entry, self._hmac_key), self._verdict
        if entry.flaw:
            verdict.fail("chain", f"{link.name}: {entry.flaw}")
        elif "entry_hash" not in link.event:
            verdict.fail("chain", f"{link.name}: missing entry_hash (the event is not chained)")
        else:
            if self._expected and link.event.get("prev_hash") != self._expected:
                verdict.fail(
                    "chain",
                    f"{link.name}: prev_hash breaks the chain "
                    "(an event was inserted, deleted or reordered)",
                )
            if not link.intact:
                self._mismatches += 1
                verdict.fail("chain", f"{link.name}: entry_hash mismatch (content was tampered)")
        # Follow the stored hash, so that one edit gives one problem.
        self._expected = verdict.tip = link.stored_hash
        verdict.event_count += 1
        return link

    def admits(self, stretch: Stretch) -> bool:
        return stretch.prev_hash == self._expected

    def take(self, stretch: Stretch) -> None:
        self._expected = self._verdict.tip = stretch.last_hash
        self._verdict.event_count += len(stretch.seqs)

    def finish(self) -> None:
        verdict = self._verdict
        if verdict.event_count == 0:
            verdict.fail("chain", f"the {verdict.kind} holds no events")
        elif self._mismatches == verdict.event_count:
            verdict.notes.append(
                "No hash matches. The HMAC key may be wrong, or the chain may have none."
                if self._hmac_key
                else "No hash matches. If the chain has an HMAC key, give it with --key."
            )


def _link(entry: FileEntry, hmac_key: bytes | None) -> Link:
    place, event, flaw = entry
    seq = as_integer(event.get("seq_id"))
    stored_hash = as_hex(event.get("entry_hash"))
    hashed = b"" if flaw else preimage(event)
    intact = not flaw and entry_hash(hashed, hmac_key) == stored_hash
    return Link(place if seq is None else f"seq {seq}", event, seq, stored_hash, hashed, intact)
