"""Checks each event's hash, its link to the event before, its signature and its signer."""

from typing import NamedTuple

from korg.errors import KorgError
from korg.ledger.canonical import ZERO_HASH, Json, entry_hash, preimage
from korg.ledger.certificates import ORIGIN
from korg.ledger.events import TEXTS
from korg.ledger.keys import signature_holds
from korg.ledger.reading import FileEntry
from korg.ledger.untrusted import as_hex, as_integer, payload
from korg.ledger.verify.stretches import Stretch
from korg.ledger.verify.verdict import Options, Signer, Verdict
from korg.text import count

MAX_SIGNERS = 1000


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
        self._mismatches, self._shown = 0, False
        verdict.ran("chain")

    def check(self, entry: FileEntry) -> Link:
        (place, event, flaw), verdict = entry, self._verdict
        seq, stored = as_integer(event.get("seq_id")), as_hex(event.get("entry_hash"))
        hashed = b"" if flaw else preimage(event)
        intact = not flaw and entry_hash(hashed, self._hmac_key) == stored
        link = Link(place if seq is None else f"seq {seq}", event, seq, stored, hashed, intact)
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
                self._shown |= event.get(TEXTS) == "shown"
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
        elif self._shown:
            verdict.notes.append(
                "This is a listing, with texts in place of their hashes. Verify a `korg export`."
            )
        elif self._mismatches == verdict.event_count:
            verdict.notes.append(
                "No hash matches. The HMAC key may be wrong, or the chain may have none."
                if self._hmac_key
                else "No hash matches. If the chain has an HMAC key, give it with --key."
            )


class Signatures:
    def __init__(self, options: Options, verdict: Verdict) -> None:
        self._options, self._verdict = options, verdict
        self._pins = options.event_pins(verdict.kind)
        self._previous: str | None = None
        self._unsigned = self._unchecked = 0

    def check(self, link: Link) -> None:
        if self._verdict.kind == "korgcert" and ORIGIN in link.event:
            # The excerpt's check covers the original's signature, or fails if there is no excerpt.
            return
        named = link.event.get("signer")
        signer = named if named is not None else next(iter(self._pins), None)
        if not link.intact:
            # Its signer is not to be believed, and one edit gives one problem.
            self._previous = None
            if signer is not None and not _signed_by(link, signer):
                self._verdict.checks["event_sigs"] = False
            return
        error = _succession_error(link.event, self._previous) or _error(link, signer, self._pins)
        if error:
            self._verdict.fail("event_sigs", f"{link.name}: {error}")
        elif signer is not None:
            self._credit(signer, link.seq, link.seq)
        elif link.event.get("event_sig") is None:
            self._unsigned += 1
        else:
            self._unchecked += 1
        self._previous = as_hex(named) or self._previous

    def admits(self, stretch: Stretch) -> bool:
        return self._previous in (None, stretch.signer)

    def take(self, stretch: Stretch) -> None:
        self._previous = stretch.signer
        if signer := stretch.signer or next(iter(self._pins), None):
            self._credit(signer, stretch.first_seq, stretch.last_seq)
        else:
            self._unchecked += stretch.signed
            self._unsigned += len(stretch.seqs) - stretch.signed

    def finish(self) -> None:
        verdict = self._verdict
        if not verdict.valid:
            return
        if self._unchecked:
            verdict.notes.append(
                f"Not checked: {count(self._unchecked, 'signature')} of events that name no "
                "signer. Give the key with --pin-event-pubkey."
            )
        if self._unsigned and verdict.kind == "journal":
            vouched = verdict.signers or self._options.hmac_key
            verdict.notes.append(
                f"No signature on {count(self._unsigned, 'event')}."
                + ("" if vouched else " Anyone can write such a chain.")
            )

    def _credit(self, pubkey: str, first: int | None, last: int | None) -> None:
        self._verdict.ran("event_sigs")
        signers = self._verdict.signers
        if signers and signers[-1].pubkey == pubkey:
            signers[-1].seq_last = last
        elif len(signers) < MAX_SIGNERS:
            signers.append(Signer(pubkey, "events", first, last, self._options.confirms(pubkey)))
        else:
            raise KorgError(
                f"The file has more than {MAX_SIGNERS:,} signers in turn, korg's limit."
            )


def _signed_by(link: Link, signer: object) -> bool:
    return signature_holds(signer, link.event.get("event_sig"), link.preimage)


def _error(link: Link, signer: object, pins: tuple[str, ...]) -> str | None:
    if signer is None:
        return None
    if as_hex(signer) is None:
        return "signer is not a public key"
    if any(pin != signer for pin in pins):
        return f"signer {signer} is not the pinned key"
    if link.event.get("event_sig") is None:
        return "event_sig is missing"
    return None if _signed_by(link, signer) else f"event_sig is not a signature by {signer}"


def _succession_error(event: Json, previous: str | None) -> str | None:
    signer, body = event.get("signer"), payload(event)
    event_type = body.get("event_type")
    if previous and signer is None:
        return "names no signer, though an earlier event does"
    if event_type in ("LedgerCreated", "SignerChanged") and body.get("signer") != signer:
        return f"{event_type} is not signed by the key that it announces"
    if previous and event_type == "SignerChanged":
        return None if body.get("previous") == previous else "SignerChanged names the wrong old key"
    if previous and signer != previous:
        return "the signer changes without a SignerChanged event"
    return None
