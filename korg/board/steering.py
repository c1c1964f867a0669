"""Answers, aborts and modes. They are events, so they reach a run in any process."""

from typing import cast, get_args

from korg.board.shapes.swarm import Capabilities, LeaseInfo
from korg.board.source import Source
from korg.errors import KorgError, Refusal
from korg.history.control import (
    MODES,
    QUESTIONS,
    Capability,
    Decision,
    live_leases,
    record_decision,
    request_abort,
    resolve_mode,
    running_campaign,
)
from korg.history.events import Actor, ApprovalRequested, Choice, ModeSwitched, RunStarted
from korg.history.project import Project, is_running
from korg.history.sessions import STATUS_EVENTS, SessionState, read_outline
from korg.runtime.run import Launch, next_mode
from korg.text import one_line


def decide(project: Project, seq: int, choice: str, text: str, by: Actor) -> int:
    if choice not in get_args(Choice):
        raise KorgError(f"`{one_line(choice, 40)}` is no answer.", "Approve, reject or amend.")
    ledger = project.ledger
    with ledger.lock.held():
        event = ledger.event(seq)
        if event.type != ApprovalRequested.TYPE:
            raise KorgError(f"Event {seq} is not a question.")
        if not any(each.event.seq == seq for each in _outline(project, event.session).pending):
            raise Refusal(f"Question {seq} no longer waits for an answer.")
        request = ApprovalRequested.of(event, ledger)
        if choice == "amend" and not QUESTIONS[request.subject][1]:
            raise KorgError("A landing cannot be amended.", "Approve or reject it.")
        if choice == "amend" and not text.strip():
            raise KorgError("The amendment is empty.", "Say what should be different.")
        decision = Decision(cast(Choice, choice), text)
        return record_decision(ledger, event, decision, by).seq


def abort(project: Project | None, session: str | None, by: Actor) -> str:
    """Without a session, the latest run that is under way."""
    if project:
        for start in project.ledger.find(type=RunStarted.TYPE, newest_first=True):
            alive = session in (None, start.session) and is_running(project, start.session)
            if alive and _outline(project, start.session).under_way:
                request_abort(project.ledger, start.session, by)
                return start.session
    raise Refusal(f"{one_line(session, 80)} is not running." if session else "No run is under way.")


def capabilities(source: Source, launch: Launch) -> Capabilities:
    project = source.find()
    session = running_campaign(project) if project else None
    entered = ModeSwitched.last(project.ledger, session=session) if project and session else None
    if entered:
        name, active = entered.mode, set(entered.capabilities)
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


def _outline(project: Project, session: str) -> SessionState:
    return read_outline(project, session, STATUS_EVENTS)
