"""Each event's signature, and the succession of signers."""

from collections.abc import Iterable, Iterator

from korg.errors import KorgError
from korg.ledger.canonical import Json
from korg.ledger.certificates.excerpts import ORIGIN
from korg.ledger.keys import signature_holds
from korg.ledger.verify.chain import Link
from korg.ledger.verify.fields import as_hex, payload
from korg.ledger.verify.options import Options
from korg.ledger.verify.verdict import Signer, Verdict
from korg.text import count

MAX_SIGNERS = 1000


def check_signatures(links: Iterable[Link], options: Options, verdict: Verdict) -> Iterator[Link]:
    # A certificate's or receipt's `pubkey` pins its own signature, not those of its events.
    wanted = (options.event_pubkey, options.pubkey if verdict.kind == "journal" else None)
    pins = [pin for pin in wanted if pin]
    previous: str | None = None
    unsigned = unchecked = 0
    for link in links:
        if verdict.kind == "korgcert" and ORIGIN in link.event:
            # The excerpt's check covers the original's signature, or fails if there is no excerpt.
            yield link
            continue
        named = link.event.get("signer")
        signer = named if named is not None else next(iter(pins), None)
        if not link.intact:
            # Its signer is not to be believed, and one edit gives one problem.
            previous = None
            if signer is not None and not _signed_by(link, signer):
                verdict.checks["event_sigs"] = False
        elif error := _succession_error(link.event, previous) or _error(link, signer, pins):
            verdict.fail("event_sigs", f"{link.name}: {error}")
        elif signer is not None:
            verdict.ran("event_sigs")
            _credit(signer, link.seq, options, verdict)
        elif link.event.get("event_sig") is None:
            unsigned += 1
        else:
            unchecked += 1
        if link.intact:
            previous = as_hex(named) or previous
        yield link
    if not verdict.valid:
        return
    if unchecked:
        verdict.notes.append(
            f"Not checked: {count(unchecked, 'signature')} of events that name no signer. "
            "Give the key with --pin-event-pubkey."
        )
    if unsigned and verdict.kind == "journal":
        verdict.notes.append(
            f"No signature on {count(unsigned, 'event')}."
            + ("" if verdict.signers or options.hmac_key else " Anyone can write such a chain.")
        )


def _signed_by(link: Link, signer: object) -> bool:
    return signature_holds(signer, link.event.get("event_sig"), link.preimage)


def _error(link: Link, signer: object, pins: list[str]) -> str | None:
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


def _credit(pubkey: str, seq: int | None, options: Options, verdict: Verdict) -> None:
    if verdict.signers and verdict.signers[-1].pubkey == pubkey:
        verdict.signers[-1].seq_last = seq
    elif len(verdict.signers) < MAX_SIGNERS:
        verdict.signers.append(Signer(pubkey, "events", seq, seq, options.confirms(pubkey)))
    else:
        raise KorgError(f"The file has more than {MAX_SIGNERS:,} signers in turn, korg's limit.")
