"""Allows and records each call of one worker, or answers it from the worker's tape."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial

from korg import __version__
from korg.agents.registry import builders
from korg.history.events import (
    CLIENT,
    Actor,
    AgentToolCall,
    BudgetExhausted,
    ClientArgs,
    ClientResult,
    EffectRetrying,
    InferenceResult,
    ToolArgs,
    ToolResult,
    TreeArgs,
    Usage,
)
from korg.history.read import snapshot_of
from korg.history.record import Call, EventContext, Recorder, Step
from korg.ledger.events import INFERENCE, PROMPT, SESSION_COMPLETE, Event
from korg.ledger.redaction import PLACEHOLDER
from korg.runtime.leader.budget import Allowance
from korg.runtime.leader.cost import price_of
from korg.runtime.leader.gate import PolicyGate, put_back_denial, without_placeholders
from korg.runtime.leader.reasoning import stored_reasoning
from korg.runtime.leader.remarks import Remarks
from korg.runtime.leader.tape import ASIDE, CATCH_UP, ModelAnswer, ToolUse, Transcript, tree_after
from korg.runtime.leader.worktrees import SERVICES, perform_service, put_back, put_tree
from korg.runtime.loop import WRITING, say
from korg.runtime.protocol import (
    REMARK,
    Asking,
    Assignment,
    Build,
    ChangedFiles,
    ClientCall,
    ClientMessage,
    ClientReply,
    Failure,
    Go,
    Halt,
    LeaderMessage,
    Measure,
    Outcome,
    Retrying,
    Using,
    WorkerMessage,
)
from korg.runtime.providers import Reply, model_of
from korg.workspace.trees import changes

# A model chooses the names of its calls, and these would be taken for events of the run.
_RESERVED = (INFERENCE, PROMPT, SESSION_COMPLETE)


class WorkerRecorder:
    def __init__(
        self,
        recorder: Recorder,
        assignment: Assignment,
        where: EventContext,
        allowance: Allowance,
        gate: PolicyGate,
        taped: list[ModelAnswer | ToolUse],
        remarks: Remarks,
    ) -> None:
        self._recorder, self._allowance, self._gate = recorder, allowance, gate
        self._folder = where.branch.folder if where.branch else recorder.folder
        self._agent = f"agent:{where.tags['persona']}@{__version__}"
        self._provider, self._model = model_of(assignment.settings, assignment.persona)
        self._price = partial(price_of, assignment.settings, assignment.persona)
        self._measuring = isinstance(assignment.job, Measure)
        # A call's cause is the worker's latest inference, or its start if there is none.
        self._where = self._start = where
        self._transcript = Transcript()
        self._taped = deque(taped)
        self._remarks = remarks if isinstance(assignment.job, Build) else None
        # The worker knows the remarks up to this seq.
        self._heard = remarks.in_jobs
        # Whether taped steps have changed files that this folder does not show yet.
        self._behind = False
        # Whether the leader has changed the folder since the worker last heard of its files.
        self._moved = False
        # Whether the last taped command left something running, which this worker does not have.
        self._lost_background = False
        # The model call under way.
        self._asking = Asking([], [])
        self._call: Call | None = None
        self._step: Step | None = None
        self._client = assignment.client
        self._headless: HeadlessRecorder | None = None
        # Why the client's last run failed, which answers its next call.
        self._client_failure: Failure | None = None
        self._since = time.monotonic()
        self.uses: list[ToolUse] = []

    def answer(self, report: WorkerMessage) -> LeaderMessage:
        match report:
            case Asking() | Using():
                return self._play(report) or self._begin(report)
            case Retrying(failure, attempt, delay):
                failed = self._infer(failure, retried=True)
                worker = self._where.tags["worker"]
                retry = EffectRetrying(worker, failed.seq, attempt, failure.message)
                self._recorder.record(retry, self._where)
                self._since += delay
            case Reply() | Failure():
                self._infer(report)
                # A call that the deadline cut short is the budget's doing, not the model's.
                if isinstance(report, Failure) and (reason := self._allowance.out_of_time()):
                    return self._deny(reason)
            case Outcome():
                return self._end(report)
            case ClientReply() | ClientCall():
                assert self._headless
                self._headless.record(report)
                # Not yet a denial on record: that follows the step, whose work a resume keeps.
                if reason := self._allowance.exhausted():
                    return Halt(reason)
        return None

    def abandon(self, reason: str) -> None:
        """Close the call that was under way when the worker was lost or stopped."""
        if self._step:
            self._recorder.abandon(self._step, reason)
            self._step = None
        elif self._asking.messages:
            self._infer(Failure("abandoned", reason, None), retried=True)

    def _play(self, call: Asking | Using) -> Reply | Failure | Outcome | None:
        """Answer from the tape. The call is not made again, so no redacted text reaches a file."""
        taped = self._taped.popleft() if self._taped else None
        if isinstance(taped, ModelAnswer) and isinstance(call, Asking):
            if taped.is_remark:
                self._heard = taped.seq
                return taped.answer
            self._allowance.count_taped()
            self._transcript.request(call.messages)
            if isinstance(taped.answer, Reply):
                self._transcript.reply(taped.answer)
            return taped.answer
        if isinstance(taped, ToolUse) and isinstance(call, Using) and taped.tool == call.tool:
            if self._costs_a_step(call):
                self._allowance.count_taped()
            self.uses.append(taped)
            self._behind |= bool(taped.changed)
            if taped.tool == "run":
                self._lost_background = bool(taped.outcome.result_as(ToolResult).background)
            return _with_changes(taped, self._shown(taped.tool, taped.outcome))
        self._taped.clear()
        return None

    def _begin(self, call: Asking | Using) -> LeaderMessage:
        if self._client_failure and isinstance(call, Using) and call.tool == CLIENT:
            return self._client_failure
        # Merging and measuring are free: what was built is judged even when all is spent.
        free = isinstance(call, Using) and (self._measuring or call.tool in SERVICES)
        charged = self._costs_a_step(call)
        limit = self._allowance.exhausted if charged else self._allowance.out_of_time
        if not free and (reason := limit()):
            return self._deny(reason)
        is_plain = isinstance(call, Asking) and not call.tools
        if is_plain and (reason := self._allowance.plain_replies_end()):
            return self._deny(reason)
        if isinstance(call, Asking) and (remark := self._new_remark()):
            return remark
        self._allowance.spend(steps=int(charged))
        self._catch_up()
        seconds = math.inf if free else self._allowance.seconds_left()
        if isinstance(call, Using):
            return self._begin_use(call, seconds)
        self._asking = call
        self._lap()
        return Go(seconds)

    def _costs_a_step(self, call: Asking | Using) -> bool:
        return isinstance(call, Asking) or not (call.by_korg or self._measuring)

    def _new_remark(self) -> Failure | None:
        if self._remarks and (passed := self._remarks.pass_on(self._heard, self._where)):
            self._heard = passed.event.seq
            return Failure(REMARK, passed.text, None)
        return None

    def _deny(self, reason: str) -> Halt:
        self._recorder.record(BudgetExhausted(reason), self._start)
        return Halt(reason)

    def _begin_use(self, call: Using, seconds: float) -> Go | Outcome:
        admitted = self._gate.admit(call.tool, call.args)
        args = call.args if isinstance(admitted, Outcome) else admitted
        agent = Actor.LEADER if call.by_korg else self._agent
        self._call = Call(agent, call.tool, args, self._where)
        self._lap()
        if isinstance(admitted, Outcome):
            return self._end(admitted)
        if call.tool in WRITING | SERVICES:
            self._step = self._recorder.start(self._call)
            if call.tool == CLIENT and self._client:
                self._headless = HeadlessRecorder(
                    self._recorder, self._step, self._allowance, self._price
                )
            self._lap()
        if call.tool in SERVICES:
            self._moved = True
            return self._end(perform_service(self._folder, call.tool, args))
        files = self._folder.store.paths(tree_after(self.uses, "")) if self._moved else None
        self._moved = False
        return Go(seconds, files, args)

    def _catch_up(self) -> None:
        if self._behind:
            self._behind, tree = False, tree_after(self.uses, "")
            call = Call(Actor.LEADER, CATCH_UP, TreeArgs(tree).fields(), self._where)
            step = self._recorder.start(call)
            self._lap()
            put_tree(self._folder, tree)
            self._recorder.finish(step, {}, True, self._lap())
            self._moved = True

    def _infer(self, answer: Reply | Failure, retried: bool = False) -> Event:
        tools = [asdict(tool) for tool in self._asking.tools]
        args = self._transcript.request(self._asking.messages)
        if isinstance(answer, Reply):
            model, usage, result = answer.model, answer.usage, self._transcript.reply(answer)
            if answer.reasoning:
                state = stored_reasoning(answer, self._recorder.project.secrets.values())
                result = result.replace(reasoning_state=state)
        else:
            model, usage = self._model or "", answer.usage
            result = InferenceResult(
                error=answer.message, kind=answer.kind, hint=answer.hint, retried=retried
            )
        if isinstance(answer, Reply) or usage.total:  # A call that failed may be billed too.
            price = self._price(model, usage)
            self._allowance.spend(tokens=usage.total or 0, microdollars=price or 0)
            result = result.replace(microdollars=price)
        if not retried:
            self._asking = Asking([], [])
        args = args.replace(provider=self._provider, model=model or None, tools=tools)
        call = Call(self._agent, INFERENCE, args.fields() | usage.args(), self._where)
        success = isinstance(answer, Reply)
        event = self._recorder.call(call, result.fields() | usage.result(), success, self._lap())
        self._where = replace(self._where, parent=event.seq)
        return event

    def _end(self, outcome: Outcome) -> Outcome:
        assert self._call
        call, step, duration_ms = self._call, self._step, self._lap()
        if call.tool == "run" and self._lost_background:
            self._lost_background, output = False, f"{say('background_lost')}\n{outcome.output}"
            outcome = Outcome(outcome.success, outcome.result | {"output": output})
        if step:
            if call.tool in WRITING and not self._measuring:
                before = snapshot_of(step.start).tree
                outcome = self._gate.review(call.tool, self._folder, before, outcome)
                if call.tool == CLIENT and PLACEHOLDER in ClientArgs.like(call.args).prompt:
                    outcome = without_placeholders(self._folder, before, outcome)
            event = self._recorder.finish(step, outcome.result, outcome.success, duration_ms)
        else:
            event = self._recorder.call(call, outcome.result, outcome.success, duration_ms)
        self._step = None
        outcome = self._shown(call.tool, outcome)
        recorded = AgentToolCall.of(event, self._recorder.ledger)
        self.uses.append(ToolUse.of(recorded, call.args, outcome))
        if step and self._client and call.tool == CLIENT:
            if failure := outcome.result_as(ClientResult).failure:
                hint = f"Check that `{builders()[self._client].name}` works by itself."
                self._client_failure = Failure("refused", failure, hint)
            if not self._where.branch:
                self._put_back(snapshot_of(step.start).tree, snapshot_of(event).tree)
        return _with_changes(self.uses[-1], outcome)

    def _shown(self, tool: str, outcome: Outcome) -> Outcome:
        """The outcome as a model may see it. The file tools mask a file's text themselves."""
        return (
            outcome.redacted(self._recorder.project.secrets.values())
            if tool in WRITING
            else outcome
        )

    def _put_back(self, before: str, after: str) -> None:
        """Restore protected paths in a step of its own, as the change may be the user's."""
        if paths := self._gate.forbidden(changes(self._folder.store, before, after)):
            where = replace(self._where, tags=self._where.tags | {ASIDE: "put_back"})
            args = ToolArgs(path=", ".join(paths)).fields()
            step = self._recorder.start(Call(Actor.LEADER, "put_back", args, where))
            put_back(self._folder, before, paths)
            event = self._recorder.finish(step, put_back_denial(paths).result, False, self._lap())
            self.uses[-1] = replace(self.uses[-1], tree=snapshot_of(event).tree)

    def _lap(self) -> int:
        began, self._since = self._since, time.monotonic()
        return max(round((self._since - began) * 1000), 0)


def _with_changes(use: ToolUse, outcome: Outcome) -> Outcome:
    """Tells the worker which files a command changed, as only the snapshots show that."""
    if use.tool != "run" or not use.changed:
        return outcome
    return Outcome(outcome.success, outcome.result | ChangedFiles(sorted(use.changed)).fields())


class HeadlessRecorder:
    """Records what an outside agent says that it does. The snapshots show what it did."""

    def __init__(
        self,
        recorder: Recorder,
        step: Step,
        allowance: Allowance,
        price: Callable[[str | None, Usage], int | None],
    ) -> None:
        self._recorder, self._allowance, self._price = recorder, allowance, price
        self._provider = ClientArgs.like(step.call.args).client
        self._agent = builders()[self._provider].agent_name()
        where = step.call.where.under(step.start)
        self._where = replace(where, tags=where.tags | {ASIDE: "reported"})

    def record(self, message: ClientMessage) -> None:
        self._allowance.spend(steps=1)
        if not isinstance(message, ClientReply):
            tool = f"{self._provider}:{message.tool}" if message.tool in _RESERVED else message.tool
            call = Call(self._agent, tool, message.args, self._where)
            self._recorder.call(call, message.result, message.success)
            return
        price = self._price(message.model, message.usage)
        self._allowance.spend(tokens=message.usage.total or 0, microdollars=price or 0)
        args = {"provider": self._provider, "model": message.model}
        call = Call(self._agent, INFERENCE, args | message.usage.args(), self._where)
        result = InferenceResult(message.text, microdollars=price).fields() | message.usage.result()
        self._where = self._where.under(self._recorder.call(call, result))
