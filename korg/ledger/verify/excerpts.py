"""Checks the original events inside an excerpt: their hashes, signatures and sessions' chains."""

from korg.ledger.canonical import ZERO_HASH, Json, entry_hash, preimage
from korg.ledger.certificates.sealing import ORIGIN, original_of
from korg.ledger.events import Event
from korg.ledger.keys import signature_holds
from korg.ledger.untrusted import as_object
from korg.ledger.verify.signatures import MAX_SIGNERS
from korg.ledger.verify.verdict import Options, Signer, Verdict


def check_excerpt(envelope: Json, events: list[Json], options: Options, verdict: Verdict) -> None:
    if "excerpt" not in envelope:
        if any(ORIGIN in event for event in events):
            verdict.fail("excerpt", f"events have {ORIGIN}, but the certificate names no excerpt")
        return
    # Damage to the fresh chain has been reported, and a flawed event has no canonical form.
    if not verdict.checks["chain"]:
        return
    verdict.ran("excerpt")
    excerpt = as_object(envelope["excerpt"])
    if not isinstance(excerpt.get("ledger_id"), str):
        verdict.fail("excerpt", "excerpt: ledger_id is not a string")
    sessions = {Event(event).tag("session") for event in events}
    if None in sessions or excerpt.get("sessions") != sorted(map(str, sessions)):
        verdict.fail("excerpt", "excerpt: sessions does not match the events")
    _check_originals(events, options, verdict)
    if verdict.checks["excerpt"]:
        verdict.excerpt = excerpt


def _check_originals(events: list[Json], options: Options, verdict: Verdict) -> None:
    previous: Event | None = None
    session_tips: dict[str, str] = {}
    for event in events:
        rebuilt = original_of(event)
        if rebuilt is None:
            verdict.fail("excerpt", f"seq {Event(event).seq}: {ORIGIN} is missing or malformed")
            return
        original = Event(rebuilt)
        session_tip = session_tips.get(original.session, ZERO_HASH)
        if error := _own_error(original, options) or _link_error(original, previous, session_tip):
            verdict.fail("excerpt", f"seq {original.seq}: {error}")
        else:
            _credit(original, options, verdict)
        previous, session_tips[original.session] = original, original.hash


def _own_error(original: Event, options: Options) -> str | None:
    signed = preimage(original.envelope)
    if entry_hash(signed) != original.hash:
        return "the original entry_hash does not match (content was tampered)"
    if not signature_holds(original.signer, original.envelope["event_sig"], signed):
        return "the original event_sig does not verify"
    if options.event_pubkey not in (None, original.signer):
        return f"signer {original.signer} is not the pinned key"
    return None


def _link_error(original: Event, previous: Event | None, session_tip: str) -> str | None:
    if original.envelope["session_prev_hash"] != session_tip:
        return "the event before it in its session is missing"
    if original.seq <= (previous.seq if previous else 0):
        return "seq_id does not rise"
    follows = previous and original.seq == previous.seq + 1
    if previous and follows and original.envelope["prev_hash"] != previous.hash:
        return "the original prev_hash does not name the event before"
    return None


def _credit(original: Event, options: Options, verdict: Verdict) -> None:
    pubkey, seq = str(original.signer), original.seq
    if verdict.signers and verdict.signers[-1].pubkey == pubkey:
        verdict.signers[-1].seq_last = seq
    elif len(verdict.signers) < MAX_SIGNERS:
        verdict.signers.append(Signer(pubkey, "events", seq, seq, options.confirms(pubkey)))
    else:
        verdict.fail("excerpt", f"seq {seq}: more than {MAX_SIGNERS:,} signers in turn")
