"""Events that another program reports after the fact."""

import hashlib
from dataclasses import asdict
from typing import Annotated, Any

from msgspec import Meta, Struct, to_builtins

from korg.errors import KorgError, Refusal
from korg.history.executing import AGENT as EXEC
from korg.history.projects import Project
from korg.history.recorder import new_session, recording
from korg.history.runs import LAND
from korg.ledger import values
from korg.ledger.canonical import MAX_SAFE_INTEGER, Json, canonical
from korg.ledger.events import TOOL_CALL, Draft
from korg.settings import SnapshotSettings

# Folds find korg's own work by these names, whatever the session.
_OWN_AGENTS = (EXEC, "korg:leader", "korg:apply", "korg:cli")
_OWN_TOOLS = (LAND,)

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


def ingest(project: Project, settings: SnapshotSettings, call: OutsideCall, door: str) -> int:
    """Record `call` with a snapshot, and return its seq. `door` is how it came, such as `api`.

    korg did not see the call run, so what changed since the last snapshot is credited to nobody.
    """
    fields, ledger = _fields(call), project.ledger
    session = _session(project, call, door)
    with recording(project, settings, session) as recorder, project.lock.held():
        if call.source_id and (known := ledger.last(source_id=call.source_id, session=session)):
            return known.seq
        draft = Draft(
            TOOL_CALL,
            fields | {"after": asdict(recorder.observe())},
            session,
            call.triggered_by,
            source_id=call.source_id,
            recorded_by=f"korg:{door}",
        )
        return ledger.append(draft).seq


def _fields(call: OutsideCall) -> Json:
    if call.source_agent in _OWN_AGENTS or call.tool_name in _OWN_TOOLS:
        raise Refusal(
            f"korg keeps the names {', '.join(_OWN_AGENTS + _OWN_TOOLS)} for its own work.",
            "Use another source_agent or tool_name.",
        )
    names = ("source_agent", "tool_name", "args", "result", "success", "duration_ms")
    fields = {name: getattr(call, name) for name in names}
    # What cannot be stored is refused before a snapshot is recorded for it.
    values.encode(call.args)
    values.encode(call.result)
    if call.payload_refs:
        fields["source_refs"] = to_builtins(call.payload_refs)
    return fields


def _session(project: Project, call: OutsideCall, door: str) -> str:
    if call.triggered_by is not None:
        return _session_of_parent(project, call.triggered_by)
    if call.source_id is None:
        return new_session(door)
    # A root that is sent again must land in the same session, where its source id is known.
    digest = hashlib.sha256(canonical([call.source_agent, call.source_id])).hexdigest()
    return f"{door}-{digest[:16]}"


def _session_of_parent(project: Project, seq: int) -> str:
    parent = project.ledger.last(through=seq)
    if parent is None or parent.seq != seq:
        raise NoSuchCause(seq)
    if parent.metadata["actor_id"] == Draft.recorded_by:
        raise Refusal(
            f"Event {seq} is korg's own, and only korg adds to its session.",
            "Leave triggered_by out to start a session of your own.",
        )
    return parent.session
