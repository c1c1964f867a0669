"""Answers, aborts and modes. They are events, so they reach a run in any process."""

from typing import cast, get_args

from korg.board.sessions import status_of
from korg.board.shapes.swarm import Capabilities, LeaseInfo
from korg.board.source import Source
from korg.errors import KorgError, Refusal
from korg.history.control import decisions
from korg.history.control.modes import MODES, Capability
from korg.history.control.resolver import live_leases, resolve_mode, running_campaign
from korg.history.events import Actor, Choice
from korg.history.project.presence import is_running
from korg.history.project.projects import Project
from korg.history.runs import APPROVAL_REQUESTED, MODE_SWITCHED, RUN_STARTED
from korg.ledger.events import Event
from korg.runtime.run import Launch, next_mode
from korg.text import one_line


def decide(project: Project, seq: int, choice: str, text: str, by: Actor) -> int:
    if choice not in get_args(Choice):
        raise KorgError(f"`{one_line(choice, 40)}` is no answer.", "Approve, reject or amend.")
    ledger = project.ledger
    with ledger.lock.held():
        request = ledger.event(seq)
        if request.type != APPROVAL_REQUESTED:
            raise KorgError(f"Event {seq} is not a question.")
        if not _is_pending(project, request):
            raise Refusal(f"Question {seq} no longer waits for an answer.")
        if choice == "amend" and not decisions.QUESTIONS[request.body["subject"]][1]:
            raise KorgError("A landing cannot be amended.", "Approve or reject it.")
        if choice == "amend" and not text.strip():
            raise KorgError("The amendment is empty.", "Say what should be different.")
        decision = decisions.Decision(cast(Choice, choice), text)
        return decisions.decide(ledger, request, decision, by).seq


def abort(project: Project | None, session: str | None, by: Actor) -> str:
    """Without a session, the latest run that is under way."""
    if project:
        for start in project.ledger.find(type=RUN_STARTED, newest_first=True):
            if session in (None, start.session) and _is_under_way(project, start.session):
                decisions.request_abort(project.ledger, start.session, by)
                return start.session
    raise Refusal(f"{one_line(session, 80)} is not running." if session else "No run is under way.")


def capabilities(source: Source, launch: Launch) -> Capabilities:
    project = source.find()
    session = running_campaign(project) if project else None
    entered = (
        project.ledger.last(type=MODE_SWITCHED, session=session) if project and session else None
    )
    if entered:
        name, active = entered.body["mode"], set(entered.body["capabilities"])
    else:
        name = next_mode(source.root, launch, launch.settings(source.root))
        mode = resolve_mode(name, preview=launch.preview, speculative=launch.speculative)
        active = set(mode.capabilities)
    leases = live_leases(project) if project else []
    return Capabilities(
        name,
        list(MODES),
        {str(capability): capability in active for capability in Capability},
        [LeaseInfo(lease.name, lease.session, lease.expires) for lease in leases],
    )


def _is_pending(project: Project, request: Event) -> bool:
    ledger, session = project.ledger, request.session
    # A resumed run asks again.
    resumed = any(ledger.find(type=RUN_STARTED, session=session, after=request.seq))
    answered = decisions.decision_on(ledger, session, request.body["question"])
    return not (resumed or answered) and _is_under_way(project, session)


def _is_under_way(project: Project, session: str) -> bool:
    return is_running(project, session) and status_of(project, session) in ("running", "waiting")
