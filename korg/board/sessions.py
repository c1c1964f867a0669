"""Sessions and where each stands, found without reading them through."""

from collections.abc import Iterator
from dataclasses import dataclass

from korg.board.shapes.ledger import SessionInfo, Status
from korg.history.control.decisions import decision_on
from korg.history.project.presence import is_running
from korg.history.project.projects import Project
from korg.history.read.describe import describe
from korg.history.read.entries import Entry, close_of
from korg.history.runs import APPROVAL_REQUESTED, RUN_STARTED
from korg.history.sessions.campaigns import ending_of
from korg.ledger.events import NO_SESSION, PROMPT, SESSION_COMPLETE, Event
from korg.ledger.ledger import Ledger
from korg.text import one_line


@dataclass(frozen=True)
class SessionRange:
    """The stretch of the ledger in which a session's events lie."""

    ledger: Ledger
    session: str
    first: int
    last: int

    def find(self, after: int = 0, newest_first: bool = False, **where: str) -> Iterator[Event]:
        """For a rare type or tool. Asked for the session too, the index would walk all of it."""
        after = max(after, self.first - 1)
        found = self.ledger.find(after=after, through=self.last, newest_first=newest_first, **where)
        return (event for event in found if event.session == self.session)

    def latest(self, **where: str) -> Event | None:
        return next(self.find(0, True, **where), None)


def span_of(ledger: Ledger, session: str) -> SessionRange | None:
    first, last = next(ledger.find(session=session), None), ledger.last(session=session)
    return SessionRange(ledger, session, first.seq, last.seq) if first and last else None


def stored_name(ledger: Ledger, shown: str) -> str:
    """The session that is shown as `shown`, though its own name may not be printable."""
    if "\\" not in shown or ledger.last(session=shown):
        return shown
    names = ledger.sessions(shown.partition("\\")[0])
    return next((name for name in names if one_line(name) == shown), shown)


def latest_sessions(project: Project, limit: int) -> list[SessionInfo]:
    ledger = project.ledger
    spans = [SessionRange(ledger, *found) for found in ledger.latest_sessions(limit + 1)]
    return [_info(project, span) for span in spans if span.session != NO_SESSION][:limit]


def status_of(project: Project, session: str) -> Status:
    # Asked first: a run that ends between the two questions must not look killed.
    alive = is_running(project, session)
    span = span_of(project.ledger, session)
    if span is None:
        return "idle"
    run, end = span.latest(type=RUN_STARTED), span.latest(tool=SESSION_COMPLETE)
    if end and (end.seq > run.seq if run else end.seq == span.last):
        return ending_of(Entry(end, ledger=span.ledger))
    if not alive:
        return "interrupted" if run else "idle"
    asked = span.find(run.seq, type=APPROVAL_REQUESTED) if run else ()
    decided = (decision_on(span.ledger, session, each.body["question"]) for each in asked)
    return "running" if all(decided) else "waiting"


def _info(project: Project, span: SessionRange) -> SessionInfo:
    ledger = span.ledger
    first = ledger.event(span.first)
    if prompt := next(span.find(tool=PROMPT), None):
        title = describe(Entry(prompt, ledger=ledger)).detail
    else:
        close = close_of(ledger, first)
        title = str(describe(Entry(close, first, ledger) if close else Entry(first, None, ledger)))
    began, status = one_line(first.timestamp or "", 40), status_of(project, span.session)
    return SessionInfo(one_line(span.session), span.first, title, began, status)
