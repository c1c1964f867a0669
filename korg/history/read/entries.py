"""History as people read it: a step's start and close are one entry."""

from dataclasses import dataclass
from typing import Any, Literal

from korg.history.project.presence import step_is_running
from korg.history.project.projects import Project
from korg.history.read.pauses import NO_SNAPSHOT
from korg.ledger.blobs import MissingBlob
from korg.ledger.canonical import Json
from korg.ledger.events import GAP, RESTORE_STARTED, STEP_STARTED, Event
from korg.ledger.ledger import Ledger
from korg.ledger.untrusted import as_list

STARTS = (STEP_STARTED, RESTORE_STARTED)

# Why a start stands alone: its process lives, it died, or a rewind abandoned the close.
Unclosed = Literal["running", "gap", "rewound"]


@dataclass(frozen=True)
class Entry:
    """An event, with the start that it closes. Without a ledger, no blob can be read."""

    event: Event
    start: Event | None = None
    ledger: Ledger | None = None
    unclosed: Unclosed | None = None
    abandoned: bool = False

    @property
    def seq(self) -> int:
        return self.event.seq

    @property
    def parent(self) -> int | None:
        # By a call's end, a nearer cause may have been recorded than at its start.
        called = self.event.tool and self.start and self.start.type == STEP_STARTED
        return (self.event if called else self.start or self.event).parent

    @property
    def agent(self) -> str | None:
        return self.event.agent or self._begun("agent")

    @property
    def tool(self) -> str | None:
        return self.event.tool or self._begun("tool")

    @property
    def is_gap(self) -> bool:
        return self.event.type == GAP or self.unclosed == "gap"

    @property
    def no_snapshot(self) -> bool:
        """It was recorded in a pause, so an empty `changes` does not mean that nothing changed."""
        return NO_SNAPSHOT in self.event.body

    @property
    def failed(self) -> bool:
        return self.is_gap or not self.event.success

    @property
    def args(self) -> Any:
        """As stored: `read` brings back what is in blobs."""
        return self.event.body.get("args", (self.start or self.event).body.get("input"))

    def arg(self, name: str) -> Any:
        return self.member(self.args, name)

    def result(self, name: str) -> Any:
        return self.member(self.event.body.get("result"), name)

    def changes(self) -> list[Json]:
        """The tracked paths that it changed, each with at least `path` and `status`."""
        changes = self.read(self.event.body.get("changes"))
        return [
            change
            for change in as_list(changes)
            if isinstance(change, dict)
            and all(isinstance(change.get(key), str) for key in ("path", "status"))
        ]

    def read(self, value: Any) -> Any:
        """`value` with its blobs read back. A missing one gives way to a note that says so."""
        if self.ledger is None:
            return "[in a blob]" if _is_reference(value) else value
        try:
            return self.ledger.unpack(value)
        except MissingBlob as error:
            if isinstance(value, list):
                return [self.read(item) for item in value]
            if _is_reference(value):
                return f"[{error.message}]"
            return {key: self.read(item) for key, item in value.items()}

    def member(self, value: Any, name: str) -> Any:
        """One member of a stored object, read without the blobs of the others."""
        members = self.read(value) if _is_reference(value) else value
        return self.read(members.get(name)) if isinstance(members, dict) else None

    def _begun(self, name: str) -> str | None:
        start = self.start or self.event
        value = start.body.get(name)
        return value if start.type == STEP_STARTED and isinstance(value, str) else None


def entry_of(project: Project, event: Event, *, abandoned: bool = False) -> Entry:
    """`event` with its start. A start is taken to stand alone, and says why."""
    ledger = project.ledger
    if event.type not in STARTS:
        start = ledger.event(event.started) if event.started else None
        return Entry(event, start, ledger, abandoned=abandoned)
    # Asked first: a step that closes between the two questions must not look like a gap.
    running = step_is_running(project, event)
    unclosed: Unclosed = "rewound" if close_of(ledger, event) else "running" if running else "gap"
    return Entry(event, None, ledger, unclosed, abandoned)


def close_of(ledger: Ledger, event: Event) -> Event | None:
    """The event that closes `event`, if that is a start."""
    if event.type not in STARTS:
        return None
    return ledger.last(started=event.body.get("resumes", event.seq))


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and "_ref" in value
