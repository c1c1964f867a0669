"""Records one hook event in its session, with whatever is new in the client's transcript."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from korg.agents.file_tools import without_old_text
from korg.agents.hooks import CallOutcome, Hooks, Payload, ToolUse, is_path
from korg.agents.identity import inference_id
from korg.capture.chat import claim_reopening, note_for, note_transcript
from korg.capture.hooks.faults import PATIENCE_SECONDS, Faults
from korg.capture.hooks.pairing import Pairing, Seen
from korg.capture.hooks.transcript import STOPS, TranscriptReader
from korg.history.events import Actor, Gap, PromptArgs, StepStarted, ToolResult, Usage
from korg.history.project import is_unowned
from korg.history.record import Call, EventContext, Recorder, Step
from korg.ledger.events import INFERENCE, PROMPT, Event, start_id
from korg.policy import Ruling
from korg.spelling import as_on_disk, real_path
from korg.workspace.scan import places_of

# The run of the hook that recorded a prompt after a restore, and so is the one to give its note.
NOTED_BY = "noted_by"
# Longer than a client lets a command run by default. An end that comes later still closes the
# step, unless something else was recorded first.
LAPSE_SECONDS = 30 * 60
_TURN_ENDS = ("stop", "sub_agent_stop")
_NOT_REOPENED = ("startup", "clear", "compact")


class HookRecorder:
    """Records the event of one payload. Prompts and calls are written under the project's lock."""

    def __init__(self, recorder: Recorder, hooks: Hooks, payload: Payload, faults: Faults) -> None:
        self._recorder = recorder
        self._ledger = recorder.ledger
        recorder.project.secrets.may_walk = False
        self._hooks, self._payload, self._faults = hooks, payload, faults
        self._pairing = Pairing(recorder.project, recorder.session, payload)
        self._transcripts = TranscriptReader(recorder, hooks, payload, faults)
        self.main_agent = hooks.agent.agent_name()
        self.agent = hooks.agent.agent_name(payload.agent_id)
        # After a prompt: what the model is to be told beside it.
        self.note = ""

    def record(self, ruling: Ruling) -> None:
        """Records the payload's event. `ruling` is what the policy says of a call that starts."""
        payload, lock = self._payload, self._recorder.project.lock
        match payload.event:
            case "prompt":
                self._transcripts.read()
                act = self._prompt
            case "call_start" if ruling.verdict != "allow":
                self._begin_in_time(ruling)
                return
            case "call_start":
                self._transcripts.read()
                act = partial(self._begin, ruling)
            case "call_end":
                act = partial(self._end, self._hooks.outcome(payload))
                if self._hooks.may_write(payload):
                    self._transcripts.read_after_step()
                # Taken from the transcript first, a call with neither id nor start counts twice.
                elif payload.tool_use_id:
                    self._transcripts.read()
            case "batch_end":
                act = self._end_batch
            case _:
                if payload.event in _TURN_ENDS and not self._hooks.reports_failures:
                    self._transcripts.read()
                act = self._close_steps
        with lock.held():
            act()
            if payload.turn_tokens and payload.turn_id:
                self._count_turn(inference_id(payload.turn_id))
        if payload.event in STOPS:
            self._transcripts.await_answer()
            self._transcripts.read(stopped=self.agent)
        if payload.event in ("stop", "session_end"):
            # The hook's copy of the answer is kept only if no transcript gave it.
            said = payload.answer
            is_missing = said and not self._transcripts.has_answer(said)
            self._recorder.end(self.main_agent, self._where(), said if is_missing else None)
            self._recorder.rest()

    def _begin_in_time(self, ruling: Ruling) -> None:
        """Records a call that is denied or asked about, without waiting long for a lock.

        A long rewind would outlast the client's timeout, and the call would then run.
        """
        # A denial needs no snapshot, so it has nothing to wait for.
        patience = PATIENCE_SECONDS if ruling.verdict == "ask" else 0
        with self._recorder.project.lock.held_within(patience) as is_free:
            with self._ledger.lock.held_within(PATIENCE_SECONDS) as can_record:
                if not can_record:
                    self._faults.note("A call was not recorded, as the history was busy.")
                    return
                if not is_free:
                    self._begin_without_snapshot(ruling)
                    return
            self._transcripts.read()
            self._begin(ruling)

    def _begin_without_snapshot(self, ruling: Ruling) -> None:
        if ruling.verdict == "deny":
            self._begin(ruling)
        elif (seen := self._pairing.beginning(self._payload)).is_new:
            call = self._call(self._payload, seen)
            reason = "korg was busy with other work on the project when the step began."
            start = StepStarted(call.agent, call.tool, call.args, None, reason, LAPSE_SECONDS)
            self._recorder.record(start, call.where, start_id(seen.source_id))

    def _count_turn(self, source_id: str) -> None:
        """Records a turn's model calls as one, for a client that reports only their sum."""
        if self._ledger.last(source_id=source_id, session=self._recorder.session):
            return
        payload = self._payload
        usage, said = Usage(**payload.turn_tokens), payload.last_assistant_message
        args = {"model": payload.model} | usage.args()
        result = ({"text": said} if isinstance(said, str) else {}) | usage.result()
        self._recorder.call(Call(self.agent, INFERENCE, args, self._where(), source_id), result)

    def _prompt(self) -> None:
        text, seen = self._payload.prompt, self._pairing.prompt()
        project, delivery = self._recorder.project, self._payload.delivery
        if self._payload.transcript_path and self.agent == self.main_agent:
            note_transcript(project, self._recorder.session, self._payload.transcript_path)
        if not seen.is_new:
            self._recorder.look()
            # A second installed hook gives no note. One that takes over from a resident does.
            if seen.end and (
                seen.end.imported or (delivery and seen.end.tag(NOTED_BY) == delivery)
            ):
                self.note = self._note(seen.end.seq)
            return
        self._abandon_steps(lambda agent: agent == self.agent, "The next prompt came first.")
        by_user = self.agent == self.main_agent and not text.startswith(
            self._hooks.agent.own_prompts
        )
        speaker = Actor.USER if by_user else self.agent
        where, self.note = self._where(), self._note(None)
        if self.note and delivery:
            where = replace(where, tags={**(where.tags or {}), NOTED_BY: delivery})
        call = Call(speaker, PROMPT, PromptArgs(text).fields(), where, seen.source_id)
        self._recorder.witness(call, {})

    def _note(self, recorded_as: int | None) -> str:
        """The note for the prompt. A failure loses the note, and never the prompt."""
        can_note = self._hooks.can_note or self._payload.carries_note
        if can_note and self.agent == self.main_agent:
            with self._faults.caught():
                return note_for(self._recorder.project, self._recorder.session, recorded_as)
        return ""

    def _begin(self, ruling: Ruling) -> None:
        """Records a denial, or starts a step that may write. A read is recorded at its end."""
        seen = self._pairing.beginning(self._payload)
        if not seen.is_new:
            return
        if self._payload.carries_note and ruling.verdict == "allow":
            turn = self._ledger.last(session=self._recorder.session, agent=Actor.USER, tool=PROMPT)
            self.note = self._note(turn.seq if turn else None)
        call = self._call(self._payload, seen)
        if ruling.verdict == "deny":
            self._recorder.call(call, ToolResult(denied=ruling.reason), success=False)
        elif self._hooks.may_write(self._payload):
            writes = places_of(self._hooks.paths_written(self._payload), self._payload.folder)
            self._recorder.start(replace(call, writes=writes), LAPSE_SECONDS)

    def _end(self, outcome: CallOutcome) -> None:
        """Records a call's end, whether its start is open, closed by a gap or was never seen."""
        use, seen = self._payload, self._pairing.ending(self._payload)
        call, duration_ms = self._call(use, seen), self._duration_ms(seen.start)
        if seen.start and StepStarted.of(seen.start, self._ledger).named_before:
            result = {key: without_old_text(value) for key, value in outcome.result.items()}
            outcome = outcome._replace(result=result)
        if seen.end:
            if self._hooks.may_write(use):
                self._recorder.look()
        elif seen.start and seen.is_open:
            self._recorder.finish(Step(call, seen.start), *outcome, duration_ms)
        elif not self._hooks.may_write(use):
            self._recorder.call(call, *outcome, duration_ms)
        elif seen.start:
            self._recorder.finish_late(Step(call, seen.start), *outcome, duration_ms)
        else:
            event = self._recorder.witness(call, *outcome, duration_ms)
            reason = f"The start of step {event.seq} was not seen, nor what it changed."
            self._recorder.record(Gap(reason), EventContext(event.seq))

    def _end_batch(self) -> None:
        """Closes the steps of the batch that are still open, such as a refused call."""
        for use in self._payload.tool_calls:
            seen = self._pairing.ending(use)
            if seen.start and seen.is_open:
                step = Step(self._call(use, seen), seen.start)
                if refusal := self._hooks.refusal(use):
                    self._recorder.refuse(step, refusal.result)
                else:
                    self._recorder.close_unended(seen.start, "Its batch of calls ended first.")

    def _close_steps(self) -> None:
        """Closes the steps that can no longer end, and takes a snapshot."""
        payload, name_of = self._payload, self._hooks.agent.agent_name
        if payload.event == "session_end":
            self._abandon_steps(lambda _: True, "The session ended first.")
        elif payload.event == "session_start":
            # Compaction restarts a session in the middle of its work.
            if payload.source != "compact":
                self._abandon_steps(lambda _: True, "The session was started again.")
            if payload.source not in _NOT_REOPENED:
                recorder = self._recorder
                claim_reopening(recorder.project, self._hooks.agent.name, recorder.session)
        elif payload.event == "stop" and payload.background_tasks is not None:
            busy = {name_of(str(task.get("id"))) for task in payload.background_tasks}
            self._abandon_steps(lambda agent: agent not in busy, "The turn stopped first.")
        elif payload.event == "stop" or payload.agent_id:
            self._abandon_steps(lambda agent: agent == self.agent, "The turn stopped first.")
        self._recorder.look()

    def _abandon_steps(self, whose: Callable[[str], bool], because: str) -> None:
        """Turn the open steps of some of this session's agents into gaps."""
        session = self._recorder.session
        if session in self._ledger.sessions_of_open_steps().values():
            from korg.capture.chat import close_interrupted

            close_interrupted(self._recorder.project, session)
        for start in self._ledger.open_steps():
            ours = start.session == session and is_unowned(start)
            if ours and whose(StepStarted.of(start, self._ledger).agent):
                self._recorder.close_unended(start, because)

    def _call(self, use: ToolUse, seen: Seen) -> Call:
        return Call(self.agent, use.tool_name, self._args(use), self._where(), seen.source_id)

    def _args(self, use: ToolUse) -> Any:
        """The call's input, with each path that lies in the project given from its root."""
        if not isinstance(use.tool_input, dict):
            return {} if use.tool_input is None else use.tool_input
        # What an unknown tool means by a relative path is its own affair.
        known = use.tool_name in self._hooks.readers + self._hooks.editors
        return use.tool_input | {
            name: _from_root(self._payload.folder / path, self._recorder.project.root) or path
            for name in self._hooks.path_arguments
            if is_path(path := use.argument(name)) and (known or os.path.isabs(path))
        }

    def _where(self) -> EventContext:
        """Links a call to its nearest recorded cause. The transcript may lack the model's reply."""
        wanted = (
            (self.agent, INFERENCE),
            (self.agent, PROMPT) if self._payload.agent_id else (Actor.USER, PROMPT),
            (self.main_agent, INFERENCE),
            (Actor.USER, PROMPT),
        )
        session = self._recorder.session
        found = (self._ledger.last(session=session, agent=who, tool=tool) for who, tool in wanted)
        cause = next(filter(None, found), None)
        return EventContext(cause.seq if cause else None, tags=self._pairing.tags)

    def _duration_ms(self, start: Event | None) -> int:
        if self._payload.duration_ms is not None:
            return round(self._payload.duration_ms)
        if start is None:
            return 0
        return max(round(1000 * time.time() - start.recorded_ms), 0)


def _from_root(path: Path, root: Path) -> str | None:
    # The project may be reached through a link. A file that is a link keeps its own name.
    for whole in (Path(as_on_disk(os.path.normpath(path))), real_path(path)):
        if whole.is_relative_to(root):
            return str(whole.relative_to(root))
    return None
