"""Runs the agent that changes code until the tests that its task is about pass."""

from collections.abc import Sequence
from dataclasses import replace

from korg.runtime.checks import is_by_name
from korg.runtime.loop.answers import AnswerJudge, is_question
from korg.runtime.loop.builder_checks import BuilderChecks
from korg.runtime.loop.conversation import Brief
from korg.runtime.loop.done import DONE, read_done, without_done_blocks
from korg.runtime.loop.fenced import apply_blocks
from korg.runtime.loop.folder import Rejected
from korg.runtime.loop.loop import PATIENCE, AgentLoop
from korg.runtime.loop.persona import Persona, say
from korg.runtime.loop.replies import parse
from korg.runtime.loop.task_scope import asks_only_for_a_fix
from korg.runtime.protocol import Outcome, Session, Stop
from korg.runtime.providers import Reply, Sampling, ToolCall
from korg.text import some

# Failed attempts after which a model without tools starts again from the original files.
ATTEMPTS = 2


class Builder(AgentLoop):
    """Edits and checks. With `partial`, others build the rest, so the check need not pass yet.

    `plan` is the wording of the contract, which may name the tests that the task is about.
    """

    def __init__(
        self,
        persona: Persona,
        brief: Brief,
        session: Session,
        *,
        partial: bool = False,
        plan: str = "",
        rival: int = 0,
        rivals: int = 1,
        research: bool = False,
    ) -> None:
        super().__init__(persona, brief, session)
        self.partial = partial
        self.rival, self.rivals, self.retries = rival, rivals, 0
        self.checks = BuilderChecks(self.tools, self.check, brief.task, plan)
        self.answers = AnswerJudge(brief.task, self.check, research=research)
        self.attempts = 0
        self.reminded = self.asked_if_done = self.applied_blocks = False
        if self.check and (excused := self.checks.compared(self.check).still_failing):
            note = say("may_still_fail", tests=some(excused, 20))
            self.brief = brief._replace(notes=[*brief.notes, note])

    def run(self) -> Stop:
        stop = super().run()
        found: dict[str, object] = {"flaky": sorted(self.checks.flaky)} if self.checks.flaky else {}
        if stop.said_done and not self.conversation.native:
            found["untried"] = True
        if self.asked_if_done and not stop.said_done and self.checks.leave_a_part_open(self.check):
            found["unconfirmed"] = True
        if self.applied_blocks and self.check and is_by_name(self.check) and not self.edits:
            found["from_blocks"] = True
        stop = replace(stop, findings=stop.findings | found)
        return self.answers.as_answer(stop, edited=self.has_called_an_edit())

    def has_called_an_edit(self) -> bool:
        return bool(self.edits or self.failed_edits)

    def begin(self, native: bool) -> None:
        super().begin(native)
        self.originals = self.tools.texts()

    def sampling(self) -> Sampling:
        """The first rival's first try is greedy, and no two tries of a round share a number."""
        native = self.conversation.native
        attempt = (self.retries + (self.idle if native else 0)) * self.rivals + self.rival
        is_whole = native or is_question(self.brief.task)
        return Sampling(attempt, None if is_whole else self.conversation.wanted_edit().enough)

    def unwritten(self) -> list[str]:
        """A note on a file that the task names, which a model without tools has left out."""
        if self.conversation.native or self.partial or asks_only_for_a_fix(self.brief.task):
            return []
        texts, named = self.tools.texts(), self.conversation.wanted_edit().named
        left = [path for path in named if texts.get(path) == self.originals.get(path)]
        # A file that is there and was not shown is too long, or may not be read.
        left = [path for path in left if path in texts or path not in self.brief.files]
        return [say("unwritten", path=path) for path in left[:1]]

    def fails(self, check: Outcome) -> bool:
        """Keep `check` as the latest, and say whether it sends the builder back to work."""
        # A check that ran before and no longer does has been broken by the change.
        self.check = None if check.verdict == "unavailable" and not self.checks.first else check
        return bool(self.checks.compared(check).failing) and not self.partial

    def failure(self, check: Outcome) -> str:
        result = self.checks.compared(check)
        only = say("must_pass", tests=some(result.failing, 20)) if result.still_failing else ""
        return f"{self.conversation.verdict(check)}\n{only}".strip()

    def act(self, reply: Reply, calls: Sequence[ToolCall]) -> Stop | None:
        """Make the other calls first, and then judge a call of `done`."""
        endings = [call for call in calls if call.name == DONE]
        if not endings:
            return super().act(reply, calls)
        failures = self.failed_edits
        outputs = {id(call): self.result_of(call, reply) for call in calls if call.name != DONE}
        is_read = False
        try:
            stop = read_done(endings[-1].arguments, parse(reply.text)[0].strip() or self.claim)
            is_read = True
            if reply.calls:
                self.answers.keep(reply)
            if reply.cut_off and stop.answered:
                raise Rejected(say("done_too_early"))
            if not stop.said_done:
                return stop
            if not (reply.calls or outputs) and without_done_blocks(parse(reply.text)[1]):
                # It is asked again once that code is applied, unless the tests speak for it.
                return self.conclude(reply)
            if reply.cut_off or self.failed_edits > failures:
                raise Rejected(say("done_too_early"))
            self.claim = stop.claim
            self.check_before_ending()
        except Rejected as why:
            if self.asked_if_done and not (self.conversation.native or outputs or is_read):
                # A small model answers a complaint with more code. Only tests can show its work.
                return self.conclude(reply)
            self.conversation.add_calls(reply, [(c, outputs.get(id(c), str(why))) for c in calls])
            return None
        return stop

    def check_before_ending(self) -> None:
        """Raises `Rejected` if the model has changed files, and the check fails."""
        if not (self.tools.changed or self.check is not self.checks.first):
            return
        if self.fails(check := self.checks.latest()):
            self.checks.turned_down, self.last_failure = check, "The check still fails."
            raise Rejected(say("not_done", failure=self.failure(check)))

    def ask_if_done(self, reply: Reply, illustrated: bool) -> None:
        """Remind the model of `done`, once. Without that call, only tests can show the work."""
        self.asked_if_done, self.edited_by_call, self.idle = True, illustrated, 0
        # The reply was no failed try, and the question must get its answer.
        self.tries_without_tools -= 1
        key = "say_if_done" if self.conversation.native else "plain_say_if_done"
        self.conversation.add(reply, say(key))

    def conclude(self, reply: Reply) -> Stop | None:
        """Apply the reply's code, run the check, and stop or answer."""
        prose, blocks = parse(reply.text)
        self.claim = prose.strip() or self.claim
        edited = self.has_called_an_edit()
        if self.answers.ends_with(reply, edited=edited, changed=self.tools.changed):
            return Stop("finished", claim=self.claim)
        if self.answers.must_ask(edited=edited):
            key = "say_if_answered" if self.conversation.native else "plain_say_if_answered"
            self.conversation.add(reply, say(key))
            return None
        if not self.conversation.native:
            blocks = self.conversation.wanted_edit().edits_in(reply.text)
        # Code in the summary of edits that were made with calls only illustrates them.
        blocks = without_done_blocks(blocks)
        blocks = [] if blocks and (self.edited_by_call or self.fixed_by_command()) else blocks
        illustrated, self.edited_by_call = self.edited_by_call, False
        written, notes = apply_blocks(blocks, self.tools, self.brief.task)
        if written:
            self.applied_blocks = True
            self.attempts += self.is_new(written)
            notes = notes or self.unwritten()
        if reply.cut_off and not written and say("cut_off") not in notes:
            notes.append(say("cut_off"))

        verdict = ""
        if self.tools.changed:
            check = self.checks.latest()
            failed = self.fails(check)
            if not failed and (not notes or self.reminded) and say("cut_off") not in notes:
                native = self.conversation.native
                if not (self.asked_if_done or self.checks.speak_for_the_task(check, native=native)):
                    self.ask_if_done(reply, illustrated)
                    return None
                return Stop("finished", _for_user(notes), self.claim, self.hint if notes else None)
            # The change stands, and the model gets one more turn for what was not applied.
            self.tools.changed = self.reminded = not failed
            verdict = self.failure(check) if failed else ""
            if failed and is_by_name(check) and not self.checks.compared(check).unfixed:
                # A test that passed before may be flaky, so the same files get a second run.
                self.checks.turned_down = check
                self.tools.changed = self.checks.checked_twice is not check
        elif not notes:
            notes = [say("no_action" if self.conversation.native else "no_code")]
        self.last_failure = _for_user(notes[:1]) or "The check still fails."
        self.answer(reply, "\n".join(notes), verdict, stalled=bool(blocks) and not written)
        return None

    def fixed_by_command(self) -> bool:
        if not (self.is_failing() and self.tools.changed):
            return False
        return not self.checks.compared(self.tools.check()).failing

    def is_failing(self) -> bool:
        return self.check is not None and bool(self.checks.compared(self.check).failing)

    def answer(self, reply: Reply, note: str, verdict: str, *, stalled: bool) -> None:
        self.retries += 1
        if self.conversation.native:
            self.conversation.add(reply, f"{note}\n\n{verdict}".strip())
            return
        # A small model copies its earlier replies and piles damage on damage, so it sees only
        # the present state, and after a few failures the original one.
        spent = self.attempts >= ATTEMPTS or (stalled and self.tools.texts() != self.originals)
        if self.is_failing() and spent and self.idle < PATIENCE:
            self.start_over()
        self.conversation.open(self.tools.texts(), self.check, note)

    def start_over(self) -> None:
        for path, text in self.tools.texts().items():
            if text != self.originals.get(path, text):
                self.tools.restore(path, self.originals[path])
        self.attempts = 0
        if self.tools.texts().items() >= self.originals.items():
            self.check, self.tools.changed = self.checks.first, False


def _for_user(notes: list[str]) -> str:
    """The first sentence of each note to the model, which says what happened, for the user."""
    own = {
        say("no_action"): "Its last reply changed no file.",
        say("no_code"): "Its last reply had no code to apply.",
        say("cut_off"): "Its last reply was cut off at the output limit.",
    }
    return " ".join(own.get(note) or note.split(". ")[0].rstrip(".") + "." for note in notes)
