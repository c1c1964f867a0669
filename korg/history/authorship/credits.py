"""Whom a change is credited to, and the prompt behind it."""

from dataclasses import dataclass
from typing import Literal

from korg.history.events import PromptArgs
from korg.history.read.describe import describe
from korg.history.read.entries import Entry
from korg.history.runs import LAND
from korg.history.sessions.prompts import prompt_of
from korg.ledger.events import FILES_CHANGED, GAP, PROMPT, Event
from korg.ledger.ledger import Ledger

Origin = Literal["step", "before", "outside", "unrecorded", "gap", "shared", "fork", "unknown"]

# What each origin but a step means.
NOBODY = {
    "before": "from before recording began",
    "outside": "changed outside any step",
    "unrecorded": "not recorded yet",
    "gap": "changed while recording had a gap",
    "shared": "changed while steps overlapped, so any of them may have done it",
    "fork": "applied from a fork whose store is gone",
    "unknown": "a version that would tell was dropped, forgotten or never recorded",
}


@dataclass(frozen=True, kw_only=True)
class Credit:
    """Only the origin "step" has an agent, a session or a prompt."""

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


class Credits:
    """Credits the events of one ledger."""

    def __init__(self, ledger: Ledger, *, foreign: bool = False) -> None:
        self._ledger = ledger
        self._id = ledger.id if foreign else None

    def of(self, event: Event) -> Credit:
        if event.type == GAP or "ends_gap" in event.body:
            return self.nobody("gap", event)
        if event.type == FILES_CHANGED:
            return self.nobody("outside", event)
        if "shared_with" in event.body:
            return self.nobody("shared", event)
        return Credit(
            origin="step",
            seq=event.seq,
            ledger=self._id,
            agent=event.agent or event.body.get("by") or event.body.get("rewound_by"),
            session=event.session,
            prompt=self._prompt(event),
            action=str(describe(Entry(event, ledger=self._ledger))),
            timestamp=event.timestamp,
        )

    def nobody(self, origin: Origin, event: Event) -> Credit:
        return Credit(origin=origin, seq=event.seq, ledger=self._id, timestamp=event.timestamp)

    def _prompt(self, event: Event) -> str | None:
        """The last thing that the user asked in the session before the step began."""
        if is_landing(event) and "candidate" in event.args:
            event = self._ledger.event(event.args["candidate"])
        seq = prompt_of(self._ledger, event.seq)
        call = Entry(self._ledger.event(seq), ledger=self._ledger).call if seq else None
        return call.args_as(PromptArgs).prompt if call and call.tool == PROMPT else None


def is_landing(event: Event) -> bool:
    """An outside agent may have a tool of the same name."""
    by_korg = str(event.agent).startswith(("korg:", "human:"))
    return event.tool == LAND and by_korg and not {"candidate", "fork"}.isdisjoint(event.args)
