"""What each session did, whichever door recorded it."""

from dataclasses import dataclass, field
from typing import Any

from korg.history.project.presence import is_running
from korg.history.project.projects import Project
from korg.history.read.describe import describe
from korg.history.read.entries import Entry
from korg.history.read.listing import Query, list_entries
from korg.ledger.events import INFERENCE, NO_SESSION, PROMPT, SESSION_COMPLETE


@dataclass
class Session:
    """The keys of `korg sessions --json`. Steps that a rewind abandoned count too."""

    session: str
    seq: int
    began: str | None = None
    ended: str | None = None
    agent: str | None = None
    # Its first prompt, or else its first step.
    prompt: str = ""
    steps: int = 0
    paths: list[str] = field(default_factory=list)
    # None where no model turn gave a count.
    tokens: int | None = None
    gaps: int = 0
    running: bool = False
    recorded_by: list[str] = field(default_factory=list)


def latest_sessions(project: Project, limit: int) -> list[Session]:
    """Those that began last, oldest first."""
    found = project.ledger.latest_sessions(limit + 1)
    named = [(name, first) for name, first, _ in found if name != NO_SESSION][:limit]
    return [_summed_up(project, name, first) for name, first in reversed(named)]


def _summed_up(project: Project, name: str, first: int) -> Session:
    session = Session(name, first, running=is_running(project, name))
    paths: set[str] = set()
    doors: set[str] = set()
    opening = ""
    for entry in list_entries(project, Query(session=name, abandoned=True)):
        _add(session, entry)
        opening = opening or str(describe(entry))
        doors.add(entry.event.metadata["actor_id"])
        if entry.event.snapshot and not entry.event.speculative:
            paths.update(change["path"] for change in entry.changes())
    session.prompt = session.prompt or opening
    session.paths, session.recorded_by = sorted(paths), sorted(doors)
    return session


def _add(session: Session, entry: Entry) -> None:
    session.began = session.began or (entry.start or entry.event).timestamp
    session.ended = entry.event.timestamp
    session.gaps += entry.is_gap
    session.running |= entry.unclosed == "running"
    if entry.agent and not entry.agent.startswith("human:"):
        session.agent = session.agent or entry.agent
    if entry.tool == PROMPT:
        session.prompt = session.prompt or describe(entry).detail
        # Of five personas, the first to take a step does not stand for the rest.
        if entry.arg("kind") == "campaign":
            session.agent = session.agent or "korg"
    elif entry.tool == INFERENCE:
        if (tokens := _tokens(entry)) is not None:
            session.tokens = (session.tokens or 0) + tokens
    elif entry.tool not in (None, SESSION_COMPLETE):
        session.steps += 1


def _tokens(entry: Entry) -> int | None:
    counts: list[Any] = [entry.arg("prompt_tokens"), entry.result("completion_tokens")]
    known = [count for count in counts if type(count) is int]
    return sum(known) if known else None
