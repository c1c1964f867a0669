"""The leader's side of one worker: it allows each call, and records it."""

import math
import time
from dataclasses import asdict, dataclass, replace

from korg import __version__
from korg.history.recorder import Call, Recorder, Step, Where
from korg.history.states import changes_of
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, Event
from korg.runtime.agent.session import Outcome
from korg.runtime.agent.tools import WRITING
from korg.runtime.budget import Budget
from korg.runtime.providers.base import Reply
from korg.runtime.providers.registry import describe
from korg.runtime.retries import record_retry
from korg.runtime.workers.protocol import (
    Answered,
    Asking,
    Assignment,
    Failure,
    Go,
    Halt,
    Report,
    Retrying,
    Used,
    Using,
)
from korg.runtime.workers.transcript import Transcript


@dataclass(frozen=True)
class Use:
    """A finished tool call."""

    tool: str
    args: Json
    outcome: Outcome
    duration_ms: int
    changed: frozenset[str]


class Scribe:
    def __init__(
        self, recorder: Recorder, assignment: Assignment, where: Where, budget: Budget | None
    ) -> None:
        self._recorder, self._budget = recorder, budget
        self._agent = f"agent:{assignment.persona}@{__version__}"
        self._provider, self._model = describe(assignment.settings, assignment.persona)
        # A call's cause is the worker's latest inference, or its start if there is none.
        self._where = where
        self._transcript = Transcript()
        self._asking = Asking([], [])
        self._call: Call | None = None
        self._step: Step | None = None
        self._since = time.monotonic()
        self.uses: list[Use] = []

    def answer(self, report: Report) -> Go | Halt | None:
        match report:
            case Asking() | Using():
                return self._begin(report)
            case Retrying(failure, attempt, delay):
                failed = self._infer(failure, retried=True)
                record_retry(self._recorder, self._where, failed.seq, attempt, failure.message)
                self._since += delay
            case Answered(answer):
                self._infer(answer)
            case Used(outcome):
                self._end(outcome)
        return None

    def abandon(self, reason: str) -> None:
        """The worker has gone in the middle of whatever it was doing."""
        if self._step:
            self._recorder.abandon(self._step, reason)
            self._step = None
        elif self._asking.messages:
            self._infer(Failure("abandoned", reason, None), retried=True)

    def _begin(self, call: Asking | Using) -> Go | Halt:
        if self._budget:
            if reason := self._budget.exhausted():
                return Halt(reason)
            self._budget.spend(steps=1)
        if isinstance(call, Asking):
            self._asking = call
        else:
            self._call = Call(self._agent, call.tool, call.args, self._where)
            self._step = self._recorder.start(self._call) if call.tool in WRITING else None
        self._lap()
        return Go(self._budget.seconds_left() if self._budget else math.inf)

    def _infer(self, answer: Reply | Failure, retried: bool = False) -> Event:
        args: Json = {"provider": self._provider, "model": self._model}
        args |= self._transcript.request(self._asking.messages)
        args["tools"] = [asdict(tool) for tool in self._asking.tools]
        if isinstance(answer, Reply):
            args |= {"model": answer.model, "prompt_tokens": answer.prompt_tokens}
            result = self._transcript.reply(answer)
            if self._budget:
                self._budget.spend(
                    tokens=(answer.prompt_tokens or 0) + (answer.completion_tokens or 0)
                )
        else:
            result = {"error": answer.message, "kind": answer.kind, "hint": answer.hint}
            result["retried"] = retried
        if not retried:
            self._asking = Asking([], [])
        call = Call(self._agent, INFERENCE, args, self._where)
        event = self._recorder.call(call, result, isinstance(answer, Reply), self._lap())
        self._where = replace(self._where, parent=event.seq)
        return event

    def _end(self, outcome: Outcome) -> None:
        assert self._call
        call, duration_ms = self._call, self._lap()
        if self._step:
            event = self._recorder.finish(self._step, outcome.result, outcome.success, duration_ms)
        else:
            event = self._recorder.call(call, outcome.result, outcome.success, duration_ms)
        self._step = None
        changed = frozenset(change.path for change in changes_of(self._recorder.ledger, event))
        self.uses.append(Use(call.tool, call.args, outcome, duration_ms, changed))

    def _lap(self) -> int:
        began, self._since = self._since, time.monotonic()
        return max(round((self._since - began) * 1000), 0)
