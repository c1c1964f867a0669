"""Builds and seals a certificate, and links some of a ledger's events into an excerpt."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from korg.ledger.canonical import ZERO_HASH, Json, canonical, entry_hash, preimage
from korg.ledger.certificates.attestation import attest
from korg.ledger.events import TEXTS
from korg.ledger.keys import SigningKey
from korg.ledger.texts import opened
from korg.ledger.untrusted import as_integer, as_object, payload
from korg.text import well_formed

CERTIFICATE_FORMAT: Json = {"schema": "korgcert@v1", "spec": "korg-ledger@v1"}
ORIGIN = "korg_origin"
FRESH_KEYS = ("prev_hash", "entry_hash")
ORIGIN_KEYS = (*FRESH_KEYS, "session_prev_hash", "signer", "event_sig")


def certificate_of(
    events: list[Json], blobs: dict[str, str], openings: Mapping[str, bytes] | None = None
) -> Json:
    """The part of a certificate that follows from its events, without an issuer or a seal."""
    openings = openings or {}
    derived = {
        "event_count": len(events),
        "tip": events[-1].get("entry_hash"),
        "summary": summarize(events),
        "attestation": attest([opened(event, openings).shown for event in events], blobs),
    }
    if openings:
        derived[TEXTS] = {name: json.loads(opening) for name, opening in openings.items()}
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


def relink(originals: Iterable[Json]) -> Iterator[Json]:
    previous = ZERO_HASH
    for original in originals:
        event = {key: value for key, value in original.items() if key not in ORIGIN_KEYS}
        event |= {ORIGIN: {key: original.get(key) for key in ORIGIN_KEYS}, "prev_hash": previous}
        previous = entry_hash(preimage(event))
        yield event | {"entry_hash": previous}


def original_of(event: Json) -> Json | None:
    """The signed event that `relink` made `event` from. None if it has another form."""
    origin = event.get(ORIGIN)
    if not (isinstance(origin, dict) and origin.keys() == set(ORIGIN_KEYS)):
        return None
    rest = {key: value for key, value in event.items() if key not in (ORIGIN, *FRESH_KEYS)}
    # A second `signer` would be shown by other readers, and covered by no original signature.
    if rest.keys() & origin.keys() or not all(isinstance(each, str) for each in origin.values()):
        return None
    return rest | origin


def summarize(events: list[Json]) -> Json:
    """The five-key summary of korgcert@v1."""
    bodies = [payload(event) for event in events]
    args = [as_object(body.get("args")) for body in bodies]
    seqs = [seq for event in events if (seq := as_integer(event.get("seq_id"))) is not None]
    return {
        "agents": sorted(set(_strings(bodies, "source_agent"))),
        "by_tool": dict(Counter(_strings(bodies, "tool_name"))),
        "files": sorted({*_strings(args, "file_path"), *_strings(args, "path")}),
        "seq_first": min(seqs, default=0),
        "seq_last": max(seqs, default=0),
    }


def _strings(objects: Iterable[Json], key: str) -> list[str]:
    return [each[key] for each in objects if isinstance(each.get(key), str)]
