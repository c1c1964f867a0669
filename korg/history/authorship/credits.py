"""Whom a change is credited to, and the prompt behind it."""

from dataclasses import dataclass
from typing import Literal

from korg.history.events import (
    LAND,
    AgentToolCall,
    AnyEvent,
    FilesChanged,
    Gap,
    LandArgs,
    PromptArgs,
)
from korg.history.read import Entry, describe
from korg.history.sessions import prompt_of
from korg.ledger.events import PROMPT, Event
from korg.ledger.ledger import Ledger

Origin = Literal[
    "step",
    "before",
    "outside",
    "unrecorded",
    "gap",
    "shared",
    "fork",
    "commit",
    "unsure",
    "unknown",
]

# What each origin but a step means.
NOBODY = {
    "before": "from before recording began",
    "outside": "changed outside any step",
    "unrecorded": "not recorded yet",
    "gap": "changed while recording had a gap",
    "shared": "changed while steps overlapped, so any of them may have done it",
    "fork": "applied from a fork whose store is gone",
    "commit": "came in a commit that korg did not see being written",
    "unsure": "git may have brought it, or it joins the lines of several writers",
    "unknown": "a version that would tell was too large, dropped, forgotten or never recorded",
}


@dataclass(frozen=True, kw_only=True)
class Credit:
    """Who made a change. Only the origin "step" has an agent, a session or a prompt."""

    origin: Origin
    seq: int | None = None
    # The id of the ledger that `seq` is in, unless that is the project's own.
    ledger: str | None = None
    agent: str | None = None
    session: str | None = None
    prompt: str | None = None
    # The step in a few words, as `korg log` gives it.
    action: str | None = None
    timestamp: str | None = None
    # For the origin "commit", its id.
    commit: str | None = None


def credit_of(ledger: Ledger, event: Event) -> Credit:
    """Whom the changes of an event are credited to."""
    body = AnyEvent.of(event, ledger)
    if event.type == Gap.TYPE or body.ends_gap is not None:
        return credit_to_nobody("gap", event)
    if event.type == FilesChanged.TYPE:
        return credit_to_nobody("outside", event)
    if body.shared_with:
        return credit_to_nobody("shared", event)
    return Credit(
        origin="step",
        seq=event.seq,
        agent=event.agent or body.by or body.rewound_by,
        session=event.session,
        prompt=_prompt_text(ledger, event),
        action=str(describe(Entry(event, ledger=ledger))),
        timestamp=event.timestamp,
    )


def credit_to_nobody(origin: Origin, event: Event) -> Credit:
    return Credit(origin=origin, seq=event.seq, timestamp=event.timestamp)


def _prompt_text(ledger: Ledger, event: Event) -> str | None:
    """The last thing that the user asked in the session before the step began."""
    if (landing := landing_of(event)) and landing.candidate:
        event = ledger.event(landing.candidate)
    prompt = prompt_of(ledger, event)
    call = Entry(prompt, ledger=ledger).call if prompt else None
    return call.args_as(PromptArgs).prompt if call and call.tool == PROMPT else None


def landing_of(event: Event) -> LandArgs | None:
    """What korg landed, if the event is a landing. An outside agent may have a tool `land` too."""
    by_korg = event.tool == LAND and str(event.agent).startswith(("korg:", "human:"))
    return AgentToolCall.of(event, None).args_as(LandArgs) if by_korg else None
