"""What a certificate or a receipt states about its events."""

from typing import Literal

from korg.ledger.canonical import Json, canonical
from korg.ledger.certificates.sealing import CERTIFICATE_FORMAT, summarize
from korg.ledger.keys import signature_holds
from korg.ledger.parsing import find_flaw
from korg.ledger.untrusted import as_hex, as_integer, as_object
from korg.ledger.verify.attestations import check_attestation, check_change
from korg.ledger.verify.excerpts import check_excerpt
from korg.ledger.verify.verdict import Options, Signer, Verdict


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
    check_attestation(envelope, events, verdict)
    check_change(envelope, verdict)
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
