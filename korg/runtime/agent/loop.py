"""The agent loop: ask, act, check, try again.

It is a function of its inputs and of what the session returns. It reads no file, clock or
random number, so feeding the same replies back takes it along the same path.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from korg.runtime.agent.bench import EDITING, Bench
from korg.runtime.agent.conversation import Conversation
from korg.runtime.agent.fenced import apply_blocks
from korg.runtime.agent.guard import Rejected
from korg.runtime.agent.persona import Persona, say
from korg.runtime.agent.replies import parse, printed_calls
from korg.runtime.agent.session import Outcome, OutOfBudget, Session, Stop
from korg.runtime.providers.base import Message, Reply, ToolCall
from korg.runtime.providers.errors import PromptTooLong, ProviderError, ToolsUnsupported

# Turns in a row that bring nothing new before the agent gives up.
PATIENCE = 4
# Failed attempts after which a model without tools starts again from the original files.
ATTEMPTS = 2


@dataclass(frozen=True)
class Brief:
    task: str
    files: Sequence[str]
    # The relevant files, the most relevant first.
    shown: Sequence[str]
    # The outcome of the `check` tool before any change.
    check: Outcome | None


def run_agent(persona: Persona, brief: Brief, session: Session) -> Stop:
    agent = _Agent(persona, brief, session)
    try:
        return agent.run()
    except OutOfBudget as error:
        return Stop("out_of_budget", str(error), agent.claim)
    except PromptTooLong as error:
        detail = f"{error.message} korg has left out all that it can."
        return Stop("model_failed", detail, agent.claim, error.hint)
    except ProviderError as error:
        return Stop("model_failed", error.message, agent.claim, error.hint)


def _is_unavailable(check: Outcome | None) -> bool:
    return check is None or check.result.get("check") == "unavailable"


class _Agent:
    def __init__(self, persona: Persona, brief: Brief, session: Session) -> None:
        self.persona, self.brief, self.session = persona, brief, session
        self.bench = Bench(session, brief.files, brief.shown)
        self.check = None if _is_unavailable(brief.check) else brief.check
        self.first_check = self.check
        self.claim = ""
        self.setback = ""
        self.tried: set[str] = set()
        self.idle = self.edits = self.attempts = 0
        self.edited_by_call = self.reminded = False

    def run(self) -> Stop:
        self.begin(self.session.takes_tools())
        while self.idle < PATIENCE:
            reply = self.ask()
            self.idle += 1
            if calls := reply.calls or printed_calls(reply.text, self.persona.tools):
                self.call(reply, calls)
            elif stop := self.conclude(reply):
                return stop
        detail = f"The model tried nothing new in {PATIENCE} turns. {self.setback}"
        return Stop("gave_up", detail.strip(), self.claim)

    def begin(self, native: bool) -> None:
        self.originals = self.bench.texts()
        self.talk = Conversation(self.persona, self.brief.task, self.brief.files, native)
        self.talk.open(self.originals, self.check)

    def ask(self) -> Reply:
        while True:
            tools = self.persona.tool_specs() if self.talk.native else []
            try:
                return self.session.ask(self.talk.messages(), tools)
            except ToolsUnsupported:
                if not self.talk.native:
                    raise
                self.begin(native=False)
            except PromptTooLong:
                if not self.talk.shrink():
                    raise

    def call(self, reply: Reply, calls: Sequence[ToolCall]) -> None:
        outputs = [(call, self.use(call).result["output"]) for call in calls]
        if reply.calls:
            answers = [Message("tool", text, call_id=c.id, tool=c.name) for c, text in outputs]
        else:
            results = [say("tool_result", tool=c.name, output=text) for c, text in outputs]
            answers = [Message("user", "\n\n".join(results))]
        self.talk.add(Message("assistant", reply.text, reply.calls), *answers)

    def use(self, call: ToolCall) -> Outcome:
        if call.name in self.persona.tools:
            outcome = self.bench.use(call.name, call.arguments)
        else:
            known = ", ".join(self.persona.tools)
            outcome = Outcome(False, {"output": say("unknown_tool", tool=call.name, tools=known)})
        editing = call.name in EDITING
        # Reading or running the same thing again is new once a new edit lies between.
        fresh = self.is_new(call.name, call.arguments, editing or self.edits)
        if editing and outcome.success:
            self.edits += fresh
            self.edited_by_call = True
        elif not outcome.success:
            self.setback = f"Its last failed call was `{call.name}`."
        return outcome

    def conclude(self, reply: Reply) -> Stop | None:
        """Handle a reply without calls: apply its code, run the check, and stop or answer."""
        prose, blocks = parse(reply.text)
        if not EDITING.intersection(self.persona.tools):
            return Stop("finished", claim=reply.text)
        self.claim = prose.strip() or self.claim
        # Code in the summary of edits that were made with calls only illustrates them.
        blocks = [] if blocks and (self.edited_by_call or self.fixed_by_command()) else blocks
        self.edited_by_call = False
        written, notes = apply_blocks(blocks, self.bench, self.brief.task)
        if written:
            self.attempts += self.is_new(written)
        if reply.cut_off and not written and say("cut_off") not in notes:
            notes.append(say("cut_off"))

        verdict = ""
        if self.bench.changed:
            check = self.bench.check()
            # A check that ran before and no longer does has been broken by the change.
            self.check = None if _is_unavailable(check) and not self.first_check else check
            failed = self.check is not None and not check.success
            if not failed and (not notes or self.reminded):
                return Stop("finished", " ".join(notes), self.claim)
            # The change stands, and the model gets one more turn for what was not applied.
            self.bench.changed = self.reminded = not failed
            verdict = self.talk.verdict(self.check) if failed else ""
        elif not notes:
            notes = [say("no_action" if self.talk.native else "no_code")]
        self.setback = notes[0] if notes else "The check still fails."
        self.answer(reply, "\n".join(notes), verdict, stalled=bool(blocks) and not written)
        return None

    def fixed_by_command(self) -> bool:
        was_failing = self.check is not None and not self.check.success
        return was_failing and self.bench.changed and self.bench.check().success

    def answer(self, reply: Reply, note: str, verdict: str, *, stalled: bool) -> None:
        if self.talk.native:
            answer = f"{note}\n\n{verdict}".strip()
            self.talk.add(Message("assistant", reply.text or "…"), Message("user", answer))
            return
        # A small model copies its earlier replies and piles damage on damage, so it sees only
        # the present state, and after a few failures the original one.
        failing = self.check is not None and not self.check.success
        spent = self.attempts >= ATTEMPTS or (stalled and self.bench.texts() != self.originals)
        if failing and spent and self.idle < PATIENCE:
            self.start_over()
        self.talk.open(self.bench.texts(), self.check, note)

    def start_over(self) -> None:
        for path, text in self.bench.texts().items():
            if text != self.originals.get(path, text):
                with suppress(Rejected):
                    self.bench.write(path, self.originals[path])
        self.check, self.attempts, self.bench.changed = self.first_check, 0, False

    def is_new(self, *action: object) -> bool:
        if repr(action) in self.tried:
            return False
        self.tried.add(repr(action))
        self.idle = 0
        return True
