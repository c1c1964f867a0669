"""What a recorder is told of a call, and of its place in a session."""

from dataclasses import dataclass, field, replace

from korg.ledger.canonical import Json
from korg.ledger.clock import Heard
from korg.ledger.events import Event
from korg.workspace.scan.folder import Folder


@dataclass(frozen=True)
class RecordedFolder:
    """A folder other than the project's own: a worktree."""

    id: str
    folder: Folder


@dataclass(frozen=True)
class EventContext:
    """An event's place in its session: its cause, and its branch unless that is the project's."""

    parent: int | None = None
    branch: RecordedFolder | None = None
    tags: dict[str, str] = field(default_factory=dict)
    # Of the remote worker whose events these are.
    clock: Heard | None = None

    def under(self, parent: Event) -> "EventContext":
        return replace(self, parent=parent.seq)


@dataclass(frozen=True)
class Call:
    agent: str
    tool: str
    args: Json
    where: EventContext = EventContext()
    # A call from outside is recorded once, however often it is reported.
    source_id: str | None = None


@dataclass(frozen=True)
class Step:
    """A call that may write, between its two events."""

    call: Call
    start: Event


def call_fields(call: Call, result: Json, success: bool, duration_ms: int) -> Json:
    return {
        "source_agent": call.agent,
        "tool_name": call.tool,
        "args": call.args,
        "result": result,
        "success": success,
        "duration_ms": duration_ms,
    }
