"""Reads an event whose type is not known beforehand."""

from typing import TYPE_CHECKING, Any, Self

from korg.history.events import restores, runs, steps, storage
from korg.history.events.actors import Actor
from korg.history.events.fields import BODY_TYPES, Body, read_event
from korg.history.events.steps import BlobReference, Closing, ToolCallBody
from korg.ledger.events import Event
from korg.workspace.trees import Snapshot

if TYPE_CHECKING:
    from korg.ledger.ledger import Ledger

BODY_TYPES.update(
    (kind.TYPE, kind)
    for module in (steps, restores, runs, storage)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Body)
    if kind not in (Body, Closing, ToolCallBody)
)


class Unknown(Body, frozen=True):
    """An event of a type that korg does not write, or one that lacks a seq or snapshot it needs."""

    summary: Any = None
    reason: Any = None


class AnyEvent(Closing, frozen=True):
    """The fields that several types of event have, for code that treats all types alike."""

    payload_refs: list[BlobReference]
    # The dotted names of the fields that held a secret.
    redacted: list[str]
    before: Snapshot | None = None
    target: Snapshot | None = None
    pins: Snapshot | None = None
    kept: Snapshot | None = None
    base: str | None = None
    tree: str | None = None
    target_seq_id: int | None = None
    ends_gap: int | None = None
    by: Actor | None = None
    rewound_by: Actor | None = None

    @classmethod
    def of(cls, event: Event, ledger: "Ledger | None") -> Self:
        return read_event(cls, event, ledger, exact=True)


def body_of(event: Event, ledger: "Ledger | None" = None, *, exact: bool = False) -> Body:
    """The typed body of any event. Neither this nor reading a field raises, unless `exact`.

    Where a blob cannot be read, a text is a note that says so, and other values read as missing.
    With `exact`, reading that field raises `MissingBlob`.
    """
    try:
        return read_event(BODY_TYPES.get(event.type, Unknown), event, ledger, exact)
    except ValueError:
        return read_event(Unknown, event, ledger, exact)
