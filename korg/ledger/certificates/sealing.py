"""A certificate's envelope, and the seal that signs it."""

import time

from korg.ledger.canonical import Json, canonical
from korg.ledger.certificates.attestation import attest
from korg.ledger.keys import SigningKey
from korg.ledger.verify.envelopes import CERTIFICATE_FORMAT, summarize
from korg.text import well_formed


def certificate_of(events: list[Json], blobs: dict[str, str]) -> Json:
    """All that follows from the events. It names no issuer and has no seal yet."""
    derived = {
        "event_count": len(events),
        "tip": events[-1].get("entry_hash"),
        "summary": summarize(events),
        "attestation": attest(events, blobs),
    }
    return CERTIFICATE_FORMAT | derived | ({"blobs": blobs} if blobs else {}) | {"events": events}


def issue(
    certificate: Json,
    claim: str,
    key: SigningKey,
    issuer: str | None = None,
    issued_at: int | None = None,
) -> Json:
    statement = {
        "claim": well_formed(claim),
        "issued_at": int(time.time()) if issued_at is None else issued_at,
        "issuer": {"agent": well_formed(issuer or f"agent:korg-seal#{key.public[:16]}")},
    }
    return seal(CERTIFICATE_FORMAT | statement | certificate, key)


def seal(document: Json, key: SigningKey) -> Json:
    """`document` with a new seal. It covers the events through `tip`."""
    signed = {name: value for name, value in document.items() if name not in ("events", "seal")}
    signature = {"alg": "ed25519", "pubkey": key.public, "sig": key.sign(canonical(signed))}
    return signed | {"seal": signature, "events": document["events"]}
