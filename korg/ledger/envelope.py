"""The signed envelope around an event's fields."""

from dataclasses import dataclass
from uuid import UUID, uuid4

from korg.ledger import clock
from korg.ledger.canonical import ZERO_HASH, Json, canonical, entry_hash
from korg.ledger.events import STEP_STARTED, TOOL_CALL, Draft, Event
from korg.ledger.keys import SigningKey
from korg.ledger.redaction import redact_text
from korg.text import well_formed

_NIL = str(UUID(int=0))
_NODE_ID = 1


@dataclass(frozen=True)
class Links:
    """What a new event is tied to."""

    ledger_id: str
    previous: Event | None
    previous_in_session: Event | None
    parent: Event | None


def seal(draft: Draft, body: Json, links: Links, key: SigningKey) -> Event:
    now = clock.now()
    previous, in_session = links.previous, links.previous_in_session
    timestamp = draft.timestamp or clock.rfc3339(now)
    envelope = {
        "schema_version": "1.0",
        "seq_id": previous.seq + 1 if previous else 1,
        "metadata": _metadata(draft, body, links, _tick(previous).next(now)),
        "event": body | {"event_type": draft.type, "timestamp": timestamp},
        "signer": key.public,
        "prev_hash": previous.hash if previous else ZERO_HASH,
        "session_prev_hash": in_session.hash if in_session else ZERO_HASH,
    }
    signed = canonical(envelope)
    return Event(envelope | {"entry_hash": entry_hash(signed), "event_sig": key.sign(signed)})


def _tick(event: Event | None) -> clock.Tick:
    if event is None:
        return clock.Tick()
    emitted = event.metadata["emitted_at"]
    return clock.Tick(emitted["physical"], emitted["logical"])


def _metadata(draft: Draft, body: Json, links: Links, tick: clock.Tick) -> Json:
    event_id, parent = str(uuid4()), links.parent
    # Events are looked up by their session and source id, so those two are kept exactly.
    tags = {name: redact_text(value) for name, value in draft.tags.items()}
    tags |= {"session": draft.session, "source_id": draft.source_id or ""}
    return {
        "event_id": event_id,
        "correlation_id": _NIL,
        "campaign_id": _NIL,
        "causation_id": parent.metadata["event_id"] if parent else None,
        "root_event_id": parent.metadata["root_event_id"] if parent else event_id,
        "actor_id": well_formed(draft.recorded_by),
        "emitted_at": tick._asdict() | {"actor_id": _NODE_ID},
        "branch_id": draft.branch or links.ledger_id,
        "span_id": None,
        "speculative": draft.speculative,
        "retry_count": body.get("retry_count", 0),
        "tier": _tier(draft.type),
        "tags": {well_formed(name): well_formed(value) for name, value in tags.items() if value},
        "triggered_by": draft.parent,
    }


def _tier(event_type: str) -> str:
    if event_type in (TOOL_CALL, STEP_STARTED):
        return "Telemetry"
    return "Effect" if event_type.startswith("Effect") else "Governance"
