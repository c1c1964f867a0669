"""Describes a call to the recorder: who made it, in which folder, and what caused it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from korg.history.events import AgentToolCall, Fields
from korg.ledger.canonical import Json
from korg.ledger.clock import Heard
from korg.ledger.events import Event
from korg.workspace.scan import Folder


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
    # The absolute paths that it says it writes. They are stored first, wherever they are.
    writes: Sequence[str] = ()

    def ended(self, result: Json | Fields, success: bool, duration_ms: int) -> AgentToolCall:
        """The body of the event that records this call's end."""
        return AgentToolCall(self.agent, self.tool, self.args, result, success, duration_ms)


@dataclass(frozen=True)
class Step:
    """A call that may write, between its two events."""

    call: Call
    start: Event
