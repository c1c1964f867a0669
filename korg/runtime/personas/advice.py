"""The agent that only looks, and ends with one JSON object."""

from collections.abc import Callable
from typing import TypeVar

from korg.runtime.loop.brief import Brief
from korg.runtime.loop.guard import Rejected
from korg.runtime.loop.loop import Agent
from korg.runtime.loop.persona import Persona, load_persona, say
from korg.runtime.loop.session import Outcome, Session, Stop
from korg.runtime.protocol.messages import Assignment
from korg.runtime.providers.base import Message, Reply, ToolCall
from korg.text import one_line

T = TypeVar("T")

# Steps that are kept back from the tools, for the answer and a reminder.
_RESERVE = 4
# A small model goes on with a long, useless reply that it is shown again.
_ECHOED = 600


def advise(
    assignment: Assignment,
    brief: Brief,
    session: Session,
    read: Callable[[str], T],
    report: Callable[[T], Stop],
) -> Stop:
    """`read` turns a reply into findings, or raises `Rejected`."""
    persona = load_persona(assignment.persona, assignment.settings)
    return _Adviser(persona, brief, session, lambda text: report(read(text))).run()


class _Adviser(Agent):
    def __init__(
        self, persona: Persona, brief: Brief, session: Session, accept: Callable[[str], Stop]
    ) -> None:
        super().__init__(persona, brief, session)
        self.accept = accept
        self.steps = len(brief.shown)
        self.reminded = False

    def ask(self) -> Reply:
        self.steps += 1
        return super().ask()

    def use(self, call: ToolCall) -> Outcome:
        if self.steps >= self.persona.max_steps - _RESERVE:
            return Outcome(False, {"output": say("stop_looking")})
        self.steps += 1
        return super().use(call)

    def conclude(self, reply: Reply) -> Stop | None:
        try:
            return self.accept(reply.text)
        except Rejected as why:
            # A model that has run on to its output limit once would take as long again.
            if self.reminded or reply.cut_off:
                reason = "It was cut off." if reply.cut_off else one_line(str(why), 200)
                return Stop("gave_up", f"The model gave no usable answer. {reason}", hint=self.hint)
            self.reminded, self.idle = True, 0
            echo = Message("assistant", reply.text[-_ECHOED:] or "…")
            reminder = f"{say('reminder', why=why)}\n\n{self.brief.request}"
            self.talk.add(echo, Message("user", reminder))
            return None
