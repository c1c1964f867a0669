"""A ledger in a scratch folder, and a verifier that shares no code with korg."""

import hashlib
import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from korg.ledger.events import TOOL_CALL, Draft
from korg.ledger.ledger import Ledger
from tests.support.blobs import with_texts

ZERO = "0" * 64


def open_ledger(folder):
    return Ledger(folder, folder.parent / "issuer.ed25519")


def call(args=None, result=None, **draft):
    fields = {
        "source_agent": "agent:test@1",
        "tool_name": "Read",
        "args": args or {},
        "result": result or {},
        "success": True,
        "duration_ms": 0,
    }
    return Draft(TOOL_CALL, fields, **draft)


def stored_bytes(folder):
    """Every file of a store but its caches."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if path.parent.name != "cache"}


def checked(folder):
    """The envelopes and texts of a ledger that meets docs/formats.md, as does its head."""
    events, previous, in_session = [], ZERO, {}
    for seq, line in enumerate((folder / "ledger.jsonl").read_bytes().splitlines(), 1):
        event = json.loads(line, parse_float=_refuse, parse_constant=_refuse, parse_int=_safe)
        assert _canonical(event) == line
        json.dumps(event, ensure_ascii=False).encode()  # Raises on a lone surrogate.
        signed = {key: event[key] for key in event.keys() - {"entry_hash", "event_sig"}}
        assert event["entry_hash"] == hashlib.sha256(_canonical(signed)).hexdigest()
        _check_signature(event["signer"], event["event_sig"], signed)
        session, cause = event["metadata"]["tags"]["session"], event["metadata"]["triggered_by"]
        assert (event["seq_id"], event["prev_hash"]) == (seq, previous)
        assert event["session_prev_hash"] == in_session.get(session, ZERO)
        assert cause is None or 1 <= cause < seq
        previous = in_session[session] = event["entry_hash"]
        events.append(event)
    head = json.loads((folder / "head.json").read_bytes())
    named = events[head["seq"] - 1]
    assert head["entry_hash"] == named["entry_hash"]
    assert head["ledger_id"] == events[0]["event"]["ledger_id"]
    _check_signature(named["signer"], head.pop("sig"), head)
    return with_texts(folder / "ledger.jsonl", map(_canonical, events))


def _canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _check_signature(signer, signature, value):
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer))
    key.verify(bytes.fromhex(signature), _canonical(value))


def _refuse(text):
    raise AssertionError(f"not an integer: {text}")


def _safe(text):
    assert abs(int(text)) < 2**53
    return int(text)
