"""Prompts and tool calls, recorded as hooks report them. Hold the project's lock."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from korg.agents.hooks import CallOutcome, Hooks, Payload, ToolUse, is_path
from korg.capture.hooks.pairing import Pairing, Seen
from korg.history.events import Actor, Gap, PromptArgs, StepStarted, ToolResult
from korg.history.project import is_unowned
from korg.history.record import Call, EventContext, Recorder, Step
from korg.ledger.events import INFERENCE, PROMPT, Event
from korg.policy import Ruling

# Longer than a client lets a command run by default. An end that comes later still closes the
# step, unless something else was recorded first.
LAPSE_SECONDS = 30 * 60


class Calls:
    def __init__(self, recorder: Recorder, hooks: Hooks, payload: Payload) -> None:
        self._recorder = recorder
        self._ledger = recorder.ledger
        self._hooks, self._payload = hooks, payload
        self._pairing = Pairing(recorder.ledger, recorder.session, payload)
        self.main_agent = hooks.agent.agent_name()
        self.agent = hooks.agent.agent_name(payload.agent_id)

    def prompt(self) -> None:
        text, seen = self._payload.prompt, self._pairing.prompt()
        if not seen.is_new:
            self._recorder.look()
            return
        self.abandon(lambda agent: agent == self.agent, "The next prompt came first.")
        by_user = self.agent == self.main_agent and not text.startswith(self._hooks.own_prompts)
        speaker = Actor.USER if by_user else self.agent
        call = Call(speaker, PROMPT, PromptArgs(text).fields(), self._where(), seen.source_id)
        self._recorder.witness(call, {})

    def begin(self, ruling: Ruling) -> None:
        seen = self._pairing.beginning(self._payload)
        if not seen.is_new:
            return
        call = self._call(self._payload, seen)
        if ruling.verdict == "deny":
            self._recorder.call(call, ToolResult(denied=ruling.reason), success=False)
        elif self._hooks.may_write(self._payload):
            self._recorder.start(call, LAPSE_SECONDS)

    def end(self, outcome: CallOutcome) -> None:
        use, seen = self._payload, self._pairing.ending(self._payload)
        call, duration_ms = self._call(use, seen), self._duration_ms(seen.start)
        if seen.end:
            if self._hooks.may_write(use):
                self._recorder.look()
        elif seen.start and seen.is_open:
            self._recorder.finish(Step(call, seen.start), *outcome, duration_ms)
        elif not self._hooks.may_write(use):
            self._recorder.call(call, *outcome, duration_ms)
        else:
            event = self._recorder.witness(call, *outcome, duration_ms)
            if not seen.start:
                reason = f"The start of step {event.seq} was not seen, nor what it changed."
                self._recorder.record(Gap(reason), EventContext(event.seq))

    def end_batch(self) -> None:
        """Closes the steps of the batch that are still open, such as a refused call."""
        for use in self._payload.tool_calls:
            seen = self._pairing.ending(use)
            if seen.start and seen.is_open:
                step = Step(self._call(use, seen), seen.start)
                if refusal := self._hooks.refusal(use):
                    self._recorder.finish(step, *refusal, 0)
                else:
                    self._abandon(seen.start, "Its batch of calls ended first.")

    def abandon(self, whose: Callable[[str], bool], because: str) -> None:
        """Turn the open steps of some of this session's agents into gaps."""
        for start in self._ledger.open_steps():
            ours = start.session == self._recorder.session and is_unowned(start)
            if ours and whose(StepStarted.of(start, self._ledger).agent):
                self._abandon(start, because)

    def _abandon(self, start: Event, because: str) -> None:
        begun = StepStarted.of(start, self._ledger)
        call = Call(begun.agent, begun.tool, {}, EventContext(start.seq))
        reason = f"The agent never reported the step's end. {because}"
        self._recorder.abandon(Step(call, start), reason)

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
    for whole in (Path(os.path.normpath(path)), Path(os.path.realpath(path))):
        if whole.is_relative_to(root):
            return str(whole.relative_to(root))
    return None
