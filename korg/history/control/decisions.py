"""Approvals and aborts. They are events that a leader follows, so any process can give them."""

from dataclasses import dataclass
from typing import Literal

from korg.history.runs import ABORT_REQUESTED, DECISION_MADE
from korg.ledger.events import Draft, Event
from korg.ledger.ledger import Ledger

Subject = Literal["plan", "command", "landing"]
Choice = Literal["approve", "reject", "amend"]

# For each subject: the question, and what an amendment asks for, if there can be one.
QUESTIONS: dict[str, tuple[str, str | None]] = {
    "plan": ("Run this plan?", "What must also hold?"),
    "command": ("Let it run?", "Which command instead?"),
    "landing": ("Land it in your folder?", None),
}


@dataclass(frozen=True)
class Decision:
    choice: Choice
    # For `amend`: what the plan must also do, or the command to run instead.
    text: str = ""


def decide(ledger: Ledger, request: Event, decision: Decision, by: str) -> Event:
    """The first answer to a question stands; a later one returns that event."""
    fields = {"request": request.seq, "choice": decision.choice, "text": decision.text, "by": by}
    source_id = _source_id(request.body["question"])
    return ledger.append(
        Draft(DECISION_MADE, fields, request.session, request.seq, source_id=source_id)
    )


def decision_on(ledger: Ledger, session: str, question: str) -> Decision | None:
    event = ledger.last(source_id=_source_id(question), session=session)
    return Decision(event.body["choice"], ledger.unpack(event.body["text"])) if event else None


def request_abort(ledger: Ledger, session: str, by: str) -> Event:
    prompt = next(ledger.find(session=session))
    return ledger.append(Draft(ABORT_REQUESTED, {"by": by}, session, prompt.seq))


def _source_id(question: str) -> str:
    return f"decision:{question}"
