"""An event as it is read, and a draft of one to be written. docs/formats.md has the types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from korg.ledger.canonical import Json
from korg.ledger.clock import Tick
from korg.ledger.untrusted import as_integer, as_object, as_text

FORMAT_VERSION = 2
# In an envelope, where its texts are kept. In a certificate, the texts themselves.
TEXTS = "texts"

LEDGER_CREATED = "LedgerCreated"
SIGNER_CHANGED = "SignerChanged"
GAP = "Gap"
TOOL_CALL = "AgentToolCall"
STEP_STARTED = "StepStarted"
RESTORE_STARTED = "RestoreStarted"
REWIND = "LedgerRewind"
FORGOTTEN = "Forgotten"

PROMPT = "user_prompt"
INFERENCE = "llm_inference"
SESSION_COMPLETE = "session_complete"

# The session of the events that belong to no run: the ledger's own, and edits by nobody.
NO_SESSION = "korg"


@dataclass(slots=True)
class Draft:
    type: str
    fields: Json
    session: str = NO_SESSION
    parent: int | None = None
    # None is the project's own folder.
    branch: str | None = None
    speculative: bool = False
    # Unique in the session: a repeat is not recorded again.
    source_id: str | None = None
    recorded_by: str = "korg:cli"
    tags: dict[str, str] = field(default_factory=dict)
    # When it happened, in RFC 3339, if that is not now.
    timestamp: str | None = None
    # The clock of the remote worker that reported it.
    heard: Tick | None = None


class Event:
    """A view of one stored envelope, nested or flat. A field of the wrong type reads as absent.

    The `envelope` is what was hashed. One that a ledger gives has its texts in place in `body`.
    """

    __slots__ = ("absent", "body", "envelope", "metadata", "outline")

    def __init__(self, envelope: Json) -> None:
        self.envelope = envelope
        # The body, in which a text may still be a reference. It serves for all but texts.
        self.outline = as_object(envelope.get("event")) or envelope
        self.body = self.outline
        self.metadata = as_object(envelope.get("metadata")) or envelope
        # By hash: the field of each text that could not be put in place.
        self.absent: dict[str, str] = {}

    @property
    def members(self) -> Mapping[str, Any]:
        """The body, for a reader that takes only some of its members."""
        return self.body

    @property
    def shown(self) -> Json:
        """The envelope with its texts in place, to read and not to verify."""
        if TEXTS not in self.envelope:
            return self.envelope
        return self.envelope | {"event": self.body, TEXTS: "shown"}

    @property
    def seq(self) -> int:
        return as_integer(self.envelope.get("seq_id")) or 0

    @property
    def hash(self) -> str:
        return as_text(self.envelope.get("entry_hash")) or ""

    @property
    def signer(self) -> str | None:
        return as_text(self.envelope.get("signer"))

    @property
    def type(self) -> str:
        return as_text(self.outline.get("event_type")) or TOOL_CALL

    @property
    def timestamp(self) -> str | None:
        return as_text(self.outline.get("timestamp"))

    @property
    def parent(self) -> int | None:
        return as_integer(self.metadata.get("triggered_by"))

    @property
    def branch(self) -> str | None:
        return as_text(self.metadata.get("branch_id"))

    @property
    def speculative(self) -> bool:
        return self.metadata.get("speculative") is True

    @property
    def id(self) -> str | None:
        return as_text(self.metadata.get("event_id"))

    @property
    def root_id(self) -> str | None:
        """The id of the first event in its chain of causes."""
        return as_text(self.metadata.get("root_event_id"))

    @property
    def recorded_by(self) -> str:
        return as_text(self.metadata.get("actor_id")) or ""

    @property
    def recorded_ms(self) -> int:
        """When korg recorded it, in epoch milliseconds. Along a ledger it never decreases."""
        return as_integer(as_object(self.metadata.get("emitted_at")).get("physical")) or 0

    @property
    def session(self) -> str:
        return self.tag("session") or NO_SESSION

    def tag(self, name: str) -> str | None:
        return as_text(as_object(self.metadata.get("tags")).get(name))

    @property
    def agent(self) -> str | None:
        return as_text(self.outline.get("source_agent"))

    @property
    def tool(self) -> str | None:
        return as_text(self.outline.get("tool_name"))

    @property
    def args(self) -> Json:
        return as_object(self.body.get("args"))

    @property
    def result(self) -> Json:
        return as_object(self.body.get("result"))

    @property
    def success(self) -> bool:
        return self.outline.get("success") is not False

    @property
    def imported(self) -> str | None:
        """The format that it was read from. korg did not see it happen, and took no snapshot."""
        return as_text(self.outline.get("imported"))

    @property
    def started(self) -> int | None:
        """The seq of the start event that this one closes."""
        return as_integer(self.outline.get("started"))

    @property
    def has_snapshot(self) -> bool:
        return bool(as_object(self.outline.get("after")) or as_object(self.outline.get("before")))

    @property
    def snapshot(self) -> Json | None:
        """The state of its branch as this event leaves it, if the event holds one."""
        return as_object(self.outline.get("after")) or as_object(self.outline.get("before")) or None


def start_id(source_id: str) -> str:
    """The source id of the `StepStarted` of the call with `source_id`."""
    return f"start:{source_id}"
