"""Records a tool call that another program reports after it has ended."""

import hashlib
from typing import Annotated, Any

from msgspec import Meta, Struct

from korg.errors import KorgError, Refusal
from korg.history.events import (
    LAND,
    RESERVED_AGENTS,
    SYNC_RESTORE,
    Actor,
    AgentToolCall,
    BlobReference,
)
from korg.history.project import Project
from korg.history.record.calls import EventContext
from korg.history.record.recorder import new_session, recording
from korg.ledger import values
from korg.ledger.canonical import MAX_SAFE_INTEGER, canonical
from korg.settings import SnapshotSettings

# Readers find korg's own restores by these names, whatever the session.
_OWN_TOOLS = (LAND, SYNC_RESTORE)

# Short and printable, so that it stays inline, where the index finds it.
Name = Annotated[str, Meta(max_length=200, pattern=r"\A[^\x00-\x1f\x7f-\x9f\ud800-\udfff]+\Z")]
Count = Annotated[int, Meta(ge=0, le=MAX_SAFE_INTEGER)]


class PayloadRef(Struct, frozen=True):
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]{64}\Z")]
    size_bytes: Count
    label: str = ""


class OutsideCall(Struct, frozen=True):
    """korg 0.1's tool call. Make one with `msgspec.convert`, which checks the fields."""

    source_agent: Name
    tool_name: Name
    args: Any
    result: Any
    success: bool
    duration_ms: Count
    triggered_by: Count | None = None
    payload_refs: list[PayloadRef] | None = None
    source_id: Name | None = None


class NoSuchCause(KorgError):
    def __init__(self, seq: int) -> None:
        super().__init__(
            f"There is no event {seq}, so it cannot be the cause.",
            "Give as triggered_by the seq_id that an earlier call returned, or leave it out.",
        )


def ingest(project: Project, settings: SnapshotSettings, call: OutsideCall, by: Actor) -> int:
    """Record `call` with a snapshot, and return its seq. `by` is how it came to korg.

    korg did not see the call run, so what changed since the last snapshot is credited to nobody.
    """
    check_call(call.source_agent, call.tool_name, call.args, call.result)
    session = _session(project, call, by.removeprefix("korg:"))
    refs = [BlobReference.like(ref) for ref in call.payload_refs or ()]
    body = AgentToolCall(
        call.source_agent,
        call.tool_name,
        call.args,
        call.result,
        call.success,
        call.duration_ms,
        source_refs=refs or None,
    )
    with (
        recording(project, settings, session, by) as recorder,
        project.lock.held(),
    ):
        if call.source_id and (
            known := project.ledger.last(source_id=call.source_id, session=session)
        ):
            return known.seq
        where = EventContext(call.triggered_by)
        return recorder.record_with_snapshot(body, where, call.source_id).seq


def check_call(agent: str, tool: str, *given: Any) -> None:
    """Refuse what cannot be stored, before a snapshot is recorded for it."""
    if agent in RESERVED_AGENTS or tool in _OWN_TOOLS:
        raise Refusal(
            f"korg keeps the names {', '.join(RESERVED_AGENTS + _OWN_TOOLS)} for its own work.",
            "Give the agent or the tool another name.",
        )
    for value in given:
        values.encode(value)


def _session(project: Project, call: OutsideCall, kind: str) -> str:
    if call.triggered_by is not None:
        return _session_of_parent(project, call.triggered_by, kind)
    if call.source_id is None:
        return new_session(kind)
    # A root that is sent again must land in the same session, where its source id is known.
    digest = hashlib.sha256(canonical([call.source_agent, call.source_id])).hexdigest()
    return f"{kind}-{digest[:16]}"


def _session_of_parent(project: Project, seq: int, kind: str) -> str:
    parent = project.ledger.last(through=seq)
    if parent is None or parent.seq != seq:
        raise NoSuchCause(seq)
    # In a hook's session, a source id sent first would keep the real call from being recorded.
    if not parent.session.startswith(f"{kind}-"):
        raise Refusal(
            f"Event {seq} is korg's own, and only korg adds to its session.",
            "Leave triggered_by out to start a session of your own.",
        )
    return parent.session
