"""The ledger as a board lists it: rows, sessions and the chain's state."""

from dataclasses import dataclass, field
from typing import Literal

from korg.history.sessions import Status


@dataclass(frozen=True)
class Filter:
    session: str | None = None
    # Sought in descriptions, arguments and results, whatever its case.
    text: str = ""
    failed: bool = False
    # Only the steps that changed a file.
    changes: bool = False
    # Also the events that a rewind abandoned.
    abandoned: bool = False


@dataclass(frozen=True)
class PathStatus:
    path: str
    # `added`, `modified` or `deleted`; empty for a file that the step left alone.
    status: str = ""


@dataclass(frozen=True)
class Row:
    """A step that closes gives way to a row with the close's seq, whose `started` names it."""

    seq: int
    # The row that caused this one. It may lie before the page, or be filtered out.
    parent: int | None
    # The causal tree's prefix, such as "│ ├ ".
    lines: str
    # ISO 8601, in UTC.
    time: str
    session: str
    agent: str
    persona: str
    type: str
    tool: str
    action: str
    detail: str
    # What went wrong, or "running".
    trouble: str
    failed: bool
    # The first few of `changed`.
    changes: list[PathStatus]
    abandoned: bool
    speculative: bool
    changed: int = 0
    started: int | None = None
    # Tells apart the workers of one persona. Empty outside a run.
    worker: str = ""
    # The names of the checkpoints at this event.
    checkpoints: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Page:
    """Oldest first, but with each effect under its cause, so the seqs need not ascend."""

    rows: list[Row] = field(default_factory=list)
    # The `before` of the next page, or None at the start. A search that ran out of time gives
    # a short page, even an empty one, and this says where to go on.
    older: int | None = None


@dataclass(frozen=True)
class SessionInfo:
    session: str
    seq: int
    title: str
    time: str
    status: Status


@dataclass(frozen=True)
class Chain:
    state: Literal["verifying", "valid", "invalid", "empty"]
    checked: int = 0
    total: int = 0
    problems: list[str] = field(default_factory=list)
    # Public keys, in the order in which they signed.
    signers: list[str] = field(default_factory=list)
