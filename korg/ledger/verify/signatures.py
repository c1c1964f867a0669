"""Checks each event's signature, and that every change of signer is announced."""

from korg.errors import KorgError
from korg.ledger.canonical import Json
from korg.ledger.certificates import ORIGIN
from korg.ledger.keys import signature_holds
from korg.ledger.untrusted import as_hex, payload
from korg.ledger.verify.chain import Link
from korg.ledger.verify.stretches import Stretch
from korg.ledger.verify.verdict import Options, Signer, Verdict
from korg.text import count

MAX_SIGNERS = 1000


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
