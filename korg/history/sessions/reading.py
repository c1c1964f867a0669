"""Reads sessions from a project's ledger, and adds what no event says: whether they still run."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from korg.history.events import RESERVED_AGENTS, Body, RunStarted, StepStarted
from korg.history.project import Project, is_running
from korg.history.read import Entry, Unclosed, close_of, describe, entry_of
from korg.history.sessions.cost import Cost
from korg.history.sessions.counts import counts_in_words
from korg.history.sessions.prompts import opens_prompt
from korg.history.sessions.runs import RUN_EVENTS
from korg.history.sessions.state import SessionState, Status
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.confinement import Confinement
from korg.ledger.events import NO_SESSION, PROMPT, SESSION_COMPLETE, Event

# How many sessions or prompts a list shows by default.
LISTED = 20


class SessionSummary(Struct, frozen=True):
    """The keys of `korg sessions --json`."""

    session: str
    seq: int
    began: str | None
    ended: str | None
    agent: str | None
    # Its first prompt, or else its first step.
    prompt: str
    status: Status
    steps: int
    model_calls: int
    paths: list[str]
    # None where no model call gave a count.
    tokens: int | None
    gaps: int
    running: bool
    recorded_by: list[str]
    # At list price. None unless every model call has one; `cost` then has the part that is known.
    cost_usd: float | None = None
    cost: Cost = Cost()
    # Where the commands of korg's own runs ran.
    sandboxes: list[Confinement] = []

    def in_words(self) -> list[str]:
        """Its counts, and its status unless that is `idle`."""
        words = counts_in_words(self.steps, self.model_calls, self.tokens)
        words += [self.cost.in_words()] if self.cost.known_usd else []
        return words if self.status == "idle" else [*words, self.status]


def read_session(project: Project, session: str, through: int = MAX_SAFE_INTEGER) -> SessionState:
    """The session as its events up to `through` leave it."""
    state = SessionState(session)
    for _ in catch_up(project, state, through):
        pass
    return state


def catch_up(
    project: Project, state: SessionState, through: int = MAX_SAFE_INTEGER
) -> Iterator[Entry]:
    """Applies and yields the events that `state` lacks. A caller may stop, and go on later."""
    found = project.ledger.find(after=state.last_seq, through=through, session=state.session)
    return _apply(project, state, found)


def read_outline(
    project: Project, session: str, run_events: Iterable[type[Body]] = RUN_EVENTS
) -> SessionState:
    """A session's status, its run, and its first and latest prompt, from a few of its events.

    It takes little time however long the session is, and its counts are incomplete.
    """
    state = SessionState(session)
    for _ in _apply(project, state, _milestones(project, session, run_events)):
        pass
    return state


def latest_sessions(project: Project, limit: int) -> list[str]:
    """The names of the sessions that began last, newest first."""
    found = project.ledger.latest_sessions(limit + 1)
    return [name for name, _, _ in found if name != NO_SESSION][:limit]


def is_work_session(project: Project, session: str) -> bool:
    """Whether it is an agent's session, a run or a `korg exec`, and not a rewind or the like."""
    return session != NO_SESSION and any(
        event.type == StepStarted.TYPE or (event.tool and event.agent not in RESERVED_AGENTS)
        for event in project.ledger.find(session=session)
    )


def summarise(project: Project, state: SessionState, *, priced: bool = True) -> SessionSummary:
    """For a session that has an event. Prices load slowly, so a caller may do without."""
    cost = state.bill.cost(project.ledger) if priced else Cost()
    assert state.first
    assert state.last
    runs = state.prompts.values() if state.run else ()
    return SessionSummary(
        session=state.session,
        seq=state.first.seq,
        began=state.first.timestamp,
        ended=state.last.timestamp,
        agent=state.agent,
        prompt=title_of(project, state),
        status=state.status,
        steps=state.counts.steps,
        model_calls=state.counts.model_calls,
        paths=sorted(state.paths),
        tokens=state.counts.tokens,
        gaps=state.recorded_gaps + _unclosed(project, state).count("gap"),
        running=state.under_way,
        recorded_by=sorted(state.recorded_by),
        cost_usd=cost.usd,
        cost=cost,
        sandboxes=list(dict.fromkeys(s for each in runs for s in each.sandboxes)),
    )


def title_of(project: Project, state: SessionState) -> str:
    """One printable line: the session's first prompt, or else its first step."""
    for prompt in state.prompts.values():
        if prompt.entry.tool == PROMPT:
            return describe(prompt.entry).detail
    assert state.first
    return str(describe(entry_of(project, close_of(project.ledger, state.first) or state.first)))


def _apply(project: Project, state: SessionState, events: Iterator[Event]) -> Iterator[Entry]:
    # Asked before any event is read: a run that ends in between must not look killed.
    state.alive = is_running(project, state.session)
    for event in events:
        entry = Entry(event, ledger=project.ledger)
        state.apply(entry)
        yield entry
    # A step that a hook began belongs to no process.
    state.alive = state.alive or "running" in _unclosed(project, state)


def _unclosed(project: Project, state: SessionState) -> list[Unclosed | None]:
    return [entry_of(project, start).unclosed for start, _ in state.unclosed.values()]


def _milestones(
    project: Project, session: str, run_events: Iterable[type[Body]]
) -> Iterator[Event]:
    ledger = project.ledger
    first, last = next(ledger.find(session=session), None), ledger.last(session=session)
    if first is None or last is None:
        return

    def find(newest_first: bool = False, **where: str) -> Iterator[Event]:
        # These types and tools are rare. Asked for the session too, the index would walk all of it.
        span = ledger.find(
            after=first.seq - 1, through=last.seq, newest_first=newest_first, **where
        )
        return (event for event in span if event.session == session)

    found = [first, last]
    for newest_first in (False, True):
        found += islice((e for e in find(newest_first, tool=PROMPT) if opens_prompt(Entry(e))), 1)
    open_steps = ledger.sessions_of_open_steps()
    found += [ledger.event(seq) for seq in open_steps if open_steps[seq] == session]
    if any(find(type=RunStarted.TYPE)):
        found += [event for kind in run_events for event in find(type=kind.TYPE)]
        found += find(tool=SESSION_COMPLETE)
    by_seq = {event.seq: event for event in found if event.seq <= last.seq}
    yield from (by_seq[seq] for seq in sorted(by_seq))
