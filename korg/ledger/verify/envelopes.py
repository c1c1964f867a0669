"""Checks what a certificate or a receipt states about its events, and its signature."""

import hashlib
from typing import Literal

from korg.ledger.canonical import ZERO_HASH, Json, canonical, entry_hash, preimage
from korg.ledger.certificates import (
    ATTESTATION_VERSION,
    CERTIFICATE_FORMAT,
    ORIGIN,
    attest,
    attested_paths,
    change_flaw,
    credit_flaw,
    label,
    original_of,
    path_of,
    summarize,
)
from korg.ledger.confinement import confinements_in
from korg.ledger.events import GAP, TEXTS, TOOL_CALL, Event
from korg.ledger.keys import signature_holds
from korg.ledger.reading import find_flaw
from korg.ledger.texts import carried, opened
from korg.ledger.untrusted import as_hex, as_integer, as_list, as_object
from korg.ledger.verify.chain import MAX_SIGNERS
from korg.ledger.verify.verdict import Options, Signer, Verdict
from korg.text import some


def check_certificate(
    envelope: Json, events: list[Json], options: Options, verdict: Verdict
) -> None:
    if flaw := find_flaw(envelope):
        verdict.fail("signature", f"certificate: {flaw}")
        return
    verdict.envelope = envelope
    verdict.claim = claim if isinstance(claim := envelope.get("claim"), str) else None
    for key, value in CERTIFICATE_FORMAT.items():
        if envelope.get(key) != value:
            verdict.fail("signature", f"certificate: {key} is not {value}")
    _check_tip(envelope, verdict)
    _check_summary(envelope, events, verdict)
    check_excerpt(envelope, events, options, verdict)
    check_attestation(envelope, open_texts(envelope, events, verdict), verdict)
    check_change(envelope, events, verdict)
    verdict.sandboxes = confinements_in(map(Event, events))
    calls = (event for event in map(Event, events) if event.type == TOOL_CALL)
    verdict.applied = {e.session for e in calls if (e.agent, e.tool) == ("korg:apply", "land")}
    if not isinstance(envelope.get("anchors"), list | None):
        verdict.fail("anchors", "anchors is not a list")
    seal = as_object(envelope.get("seal"))
    sealed = canonical({key: value for key, value in envelope.items() if key != "seal"})
    if not seal:
        verdict.fail("signature", "seal is missing")
    elif seal.get("alg") != "ed25519":
        verdict.fail("signature", "seal: alg is not ed25519")
    else:
        _check_signature("seal", seal, sealed, events, options, verdict)


def check_receipt(envelope: Json, events: list[Json], options: Options, verdict: Verdict) -> None:
    if flaw := find_flaw(envelope):
        verdict.fail("signature", f"receipt: {flaw}")
        return
    if envelope.get("tip") is not None:
        _check_tip(envelope, verdict)
    verdict.notes.append("A receipt's claim and summary are neither signed nor checked.")
    signature, tip = envelope.get("signature"), as_hex(envelope.get("tip"))
    if signature is None and options.pubkey:
        verdict.fail("signature", "the receipt is not signed, but a key is pinned")
    elif signature is None:
        verdict.notes.append("The receipt is not signed.")
    elif tip is None:
        verdict.fail("signature", "signature: the receipt has no tip that it could sign")
    else:
        signed = bytes.fromhex(tip)
        _check_signature("signature", as_object(signature), signed, events, options, verdict)


def _check_tip(envelope: Json, verdict: Verdict) -> None:
    verdict.ran("tip")
    if envelope.get("tip") != verdict.tip:
        verdict.fail("tip", "tip does not match the last event")


def _check_summary(envelope: Json, events: list[Json], verdict: Verdict) -> None:
    verdict.ran("summary")
    if as_integer(envelope.get("event_count")) != len(events):
        verdict.fail("summary", f"event_count does not match the {len(events)} events")
    # Compared as bytes, where true and 1.0 differ from 1.
    if canonical(envelope.get("summary")) != canonical(summarize(events)):
        verdict.fail("summary", "summary does not match the events")


def _check_signature(
    name: Literal["seal", "signature"],
    signature: Json,
    message: bytes,
    events: list[Json],
    options: Options,
    verdict: Verdict,
) -> None:
    verdict.ran("signature")
    pubkey, sig = _lowercase(signature.get("pubkey")), _lowercase(signature.get("sig"))
    if not signature_holds(pubkey, sig, message):
        verdict.fail("signature", f"{name} does not verify")
        return
    if options.pubkey and pubkey != options.pubkey:
        verdict.fail("signature", f"{name}: signer {pubkey} is not the pinned key")
    summary = summarize(events)
    seq_first, seq_last = summary["seq_first"], summary["seq_last"]
    verdict.signers.append(Signer(pubkey, name, seq_first, seq_last, options.confirms(pubkey)))
    verdict.end_proven_by = name


def _lowercase(value: object) -> str:
    return value.lower() if isinstance(value, str) else ""


def open_texts(envelope: Json, events: list[Json], verdict: Verdict) -> list[Json]:
    """The events with the certificate's texts in place. Those that lack one are noted."""
    if not verdict.checks["chain"]:
        return events
    openings, stated = carried(envelope), envelope.get(TEXTS, {})
    if not (isinstance(stated, dict) and list(stated) == list(openings)):
        verdict.fail("attestation", "texts: a text does not match its hash")
    read = [opened(event, openings) for event in events]
    # A line itself shows a check's result, so a text that was withheld on purpose hides none.
    stated = set(map(as_integer, as_list(as_object(envelope.get("excerpt")).get("withheld"))))
    verdict.withheld = [e for e in read if e.absent and e.seq in stated and e.type != GAP]
    excused = {event.seq for event in verdict.withheld}
    lacking = [event for event in read if event.absent and event.seq not in excused]
    verdict.absent_texts = [event.seq for event in lacking]
    if seqs := some([str(seq) for seq in verdict.absent_texts]):
        failed = some([str(event.seq) for event in lacking if not event.success])
        verdict.notes.append(
            f"Text of seq {seqs} was forgotten or left out, so a check there may be uncounted."
            + (f" The call failed at seq {failed}." if failed else "")
        )
    return [event.shown for event in read]


def check_attestation(envelope: Json, events: list[Json], verdict: Verdict) -> None:
    """Recomputes the attestation. `verdict.attestation` is set only if it matches."""
    if "attestation" not in envelope or not verdict.checks["chain"]:
        return
    stated, blobs = as_object(envelope["attestation"]), envelope.get("blobs", {})
    version = as_integer(stated.get("version"))
    if version and version > ATTESTATION_VERSION:
        verdict.notes.append(
            f"Not checked: the attestation, as version {version} needs a newer korg."
        )
        return
    verdict.ran("attestation")
    if not (isinstance(blobs, dict) and all(_holds(*blob) for blob in blobs.items())):
        verdict.fail("attestation", "blobs: a text does not match its hash")
        return
    found = attest(events, blobs, 1 if version == 1 else ATTESTATION_VERSION)
    # Compared as bytes, where true and 1.0 differ from 1.
    differing = sorted(
        key
        for key in found.keys() | stated.keys()
        if key not in found or canonical(found[key]) != canonical(stated.get(key))
    )
    if differing:
        verdict.fail("attestation", f"attestation does not match the events: {some(differing)}")
    else:
        verdict.attestation = found


def _holds(sha256: str, text: object) -> bool:
    return (
        isinstance(text, str)
        and hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest() == sha256
    )


def check_change(envelope: Json, events: list[Json], verdict: Verdict) -> None:
    """Checks each label against the events. `verdict.change` is set only if all of them hold."""
    if "change" not in envelope:
        return
    change = as_object(envelope["change"])
    if flaw := change_flaw(change):
        verdict.fail("attestation", f"change: {flaw}")
        return
    if verdict.attestation is None or not verdict.checks.get("attestation"):
        verdict.fail("attestation", "change: no valid attestation bears out its labels")
        return
    attested = attested_paths(verdict.attestation, path_of(change["folder"]))
    writing = {e.seq for e in map(Event, events) if e.type == TOOL_CALL and "changes" in e.body}
    for file in change["files"]:
        path = path_of(file["path"])
        if change["version"] > 1:
            if flaw := credit_flaw(file, writing):
                verdict.fail("attestation", f"change: {path} {flaw}")
        elif file["by"] != (found := label(file, attested.get(path))):
            problem = f'{path} is labelled "{file["by"]}", but the events say "{found}"'
            verdict.fail("attestation", f"change: {problem}")
    if verdict.checks["attestation"]:
        verdict.change = change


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
