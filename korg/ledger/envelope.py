"""The envelope around an event's fields."""

from typing import NamedTuple
from uuid import UUID, uuid4

from korg.ledger import clock
from korg.ledger.canonical import ZERO_HASH, Json, entry_hash
from korg.ledger.events import STEP_STARTED, TOOL_CALL, Draft, Event
from korg.ledger.redaction import redact_text
from korg.ledger.values import written
from korg.text import well_formed

_NIL = str(UUID(int=0))
_NODE_ID = 1


class Links(NamedTuple):
    """What a new event is tied to."""

    ledger_id: str
    previous: Event | None
    previous_in_session: Event | None
    parent: Event | None


def seal(draft: Draft, body: Json, links: Links, signer: str) -> tuple[Event, bytes]:
    """The event, which still lacks its `event_sig`, and the bytes to sign for that.

    `body` holds only what `values.encode` gives.
    """
    now = clock.now()
    previous, in_session = links.previous, links.previous_in_session
    timestamp = draft.timestamp or clock.rfc3339(now)
    envelope = {
        "schema_version": "1.0",
        "seq_id": previous.seq + 1 if previous else 1,
        "metadata": _metadata(draft, body, links, _tick(previous).merge(draft.heard, now)),
        "event": body | {"event_type": draft.type, "timestamp": timestamp},
        "signer": signer,
        "prev_hash": previous.hash if previous else ZERO_HASH,
        "session_prev_hash": in_session.hash if in_session else ZERO_HASH,
    }
    preimage = written(envelope)
    envelope["entry_hash"] = entry_hash(preimage)
    return Event(envelope), preimage


def _tick(event: Event | None) -> clock.Tick:
    if event is None:
        return clock.Tick()
    emitted = event.metadata["emitted_at"]
    return clock.Tick(emitted["physical"], emitted["logical"])


def _metadata(draft: Draft, body: Json, links: Links, tick: clock.Tick) -> Json:
    event_id, parent = str(uuid4()), links.parent
    # Events are looked up by their session and source id, so those two are kept exactly.
    tags = {
        well_formed(name): well_formed(redact_text(value))
        for name, value in draft.tags.items()
        if value and name != "source_id"
    }
    tags["session"] = draft.session
    if draft.source_id:
        tags["source_id"] = well_formed(draft.source_id)
    if draft.heard:
        tags["worker_clock"] = f"{draft.heard.physical}.{draft.heard.logical}"
    return {
        "event_id": event_id,
        "correlation_id": _NIL,
        "campaign_id": _NIL,
        "causation_id": parent.metadata["event_id"] if parent else None,
        "root_event_id": parent.metadata["root_event_id"] if parent else event_id,
        "actor_id": well_formed(draft.recorded_by),
        "emitted_at": {"physical": tick.physical, "logical": tick.logical, "actor_id": _NODE_ID},
        "branch_id": draft.branch or links.ledger_id,
        "span_id": None,
        "speculative": draft.speculative,
        "retry_count": body.get("retry_count", 0),
        "tier": _tier(draft.type),
        "tags": tags,
        "triggered_by": draft.parent,
    }


def _tier(event_type: str) -> str:
    if event_type in (TOOL_CALL, STEP_STARTED):
        return "Telemetry"
    return "Effect" if event_type.startswith("Effect") else "Governance"
