"""Ledgers, certificates and receipts built from the format alone, without korg's writer."""

import hashlib
import hmac
import json

from korg.ledger.keys import SigningKey

ZERO = "0" * 64
LEDGER_ID = "7b1f0c1e-54d2-4a53-9d0b-0f6f2f1a9c11"
KEY = SigningKey(bytes(range(32)))
OTHER_KEY = SigningKey(bytes(range(1, 33)))


def dumps(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def finish(event, key=None, hmac_key=None):
    """`event` with the hash, and the signature, of what it holds now."""
    event = {
        name: value for name, value in event.items() if name not in ("entry_hash", "event_sig")
    }
    hashed = dumps(event).encode()
    digest = hmac.new(hmac_key, hashed, "sha256") if hmac_key else hashlib.sha256(hashed)
    event["entry_hash"] = digest.hexdigest()
    if key:
        event["event_sig"] = key.sign(hashed)
    return event


def chain(*events, key=None, hmac_key=None):
    linked = []
    for event in events:
        previous = linked[-1]["entry_hash"] if linked else ZERO
        linked.append(finish(event | {"prev_hash": previous}, key, hmac_key))
    return linked


def flat(length=4, **keys):
    step = {"source_agent": "agent:test@1", "tool_name": "Edit", "args": {"path": "a.py"}}
    seqs = range(1, length + 1)
    return chain(*(step | {"seq_id": n, "triggered_by": n - 1 or None} for n in seqs), **keys)


def append(events, body, key=KEY, session="a", cause=None, **overrides):
    """Add a signed, nested event as korg writes it."""
    earlier = [event for event in events if event["metadata"]["tags"]["session"] == session]
    event = {
        "seq_id": len(events) + 1,
        "metadata": {"tags": {"session": session}, "triggered_by": cause},
        "event": body,
        "signer": key.public,
        "prev_hash": events[-1]["entry_hash"] if events else ZERO,
        "session_prev_hash": earlier[-1]["entry_hash"] if earlier else ZERO,
    }
    events.append(finish(event | overrides, key))
    return events


def call(text="é\u2028😀"):
    return {"event_type": "AgentToolCall", "tool_name": "Write", "args": {"text": text}}


def ledger(length=5, key=KEY):
    created = {"event_type": "LedgerCreated", "ledger_id": LEDGER_ID, "signer": key.public}
    events = append([], created, key, session="korg")
    for seq in range(2, length + 1):
        append(events, call(), key, session="ab"[seq % 2], cause=seq - 2 if seq > 3 else None)
    return events


def change_signer(events, previous=KEY, key=OTHER_KEY):
    body = {"event_type": "SignerChanged", "previous": previous.public, "signer": key.public}
    return append(events, body, key)


def certificate(key=KEY, **overrides):
    events = flat(3)
    sealed = {
        "schema": "korgcert@v1",
        "spec": "korg-ledger@v1",
        "claim": "Edited a.py",
        "issued_at": 1_800_000_000,
        "issuer": {"agent": "agent:test@1"},
        "event_count": 3,
        "tip": events[-1]["entry_hash"],
        "summary": {
            "agents": ["agent:test@1"],
            "by_tool": {"Edit": 3},
            "files": ["a.py"],
            "seq_first": 1,
            "seq_last": 3,
        },
    } | overrides
    seal = {"alg": "ed25519", "pubkey": key.public, "sig": key.sign(dumps(sealed).encode())}
    return sealed | {"events": events, "seal": seal}


def receipt():
    events = flat(3)
    tip = events[-1]["entry_hash"]
    signature = {"pubkey": KEY.public, "sig": KEY.sign(bytes.fromhex(tip))}
    envelope = {"schema": "korgex-receipt@v1", "generated_at": 1.5, "tip": tip}
    return envelope | {"events": events, "signature": signature}


def anchor(event):
    return {"seq_id": event["seq_id"], "entry_hash": event["entry_hash"], "anchor_kind": "git-tip"}


def lines(events):
    return "".join(dumps(event) + "\n" for event in events)


def save(path, content):
    """A list is saved as lines, an object as indented JSON, and text or bytes as they are."""
    if isinstance(content, list):
        content = lines(content)
    elif isinstance(content, dict):
        content = json.dumps(content, indent=2)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
