"""The fold that sums up a session. Every view takes its counts and its status from here."""

from collections import deque
from collections.abc import MutableMapping
from dataclasses import dataclass, field, replace
from typing import Literal

from korg.history.events import (
    IDLE,
    AgentToolCall,
    ApprovalRequested,
    Gap,
    RunStarted,
    SessionResult,
    StepStarted,
)
from korg.history.read import STARTS, Entry, is_korgs_own
from korg.history.sessions.cost import Bill
from korg.history.sessions.counts import Counts
from korg.history.sessions.prompts import (
    Prompt,
    is_sub_agent,
    opens_prompt,
    prompt_in_force,
    sub_agent_start,
)
from korg.history.sessions.runs import RunState, WorkerState
from korg.ledger.events import INFERENCE, PROMPT, SESSION_COMPLETE, Event

# `idle` is a session that is no run, has recorded no end, and has nothing running.
Status = Literal[
    "idle", "running", "waiting", "succeeded", "failed", "rejected", "interrupted", "aborted"
]

SPEEDS_KEPT = 120


@dataclass
class SessionState:
    """What a session's events add up to. Give `apply` each of them, oldest first."""

    session: str
    # The last event that was applied.
    last_seq: int = 0
    # No event says whether its process lives or a step of it still runs, so the reader sets this.
    alive: bool = True
    counts: Counts = field(default_factory=Counts)
    bill: Bill = field(default_factory=Bill)
    # By seq, oldest first.
    prompts: MutableMapping[int, Prompt] = field(default_factory=dict)
    run: RunState | None = None
    # Those that have made a call. In a run, the workers stand for them.
    agents: dict[str, WorkerState] = field(default_factory=dict)
    # The first agent to act.
    agent: str | None = None
    # The event that ended it, unless it has gone on since.
    end: AgentToolCall | None = None
    # The files that it changed in the project's folder.
    paths: set[str] = field(default_factory=set)
    recorded_by: set[str] = field(default_factory=set)
    recorded_gaps: int = 0
    # The seqs of the calls that the policy denied.
    denials: list[int] = field(default_factory=list)
    failed_model_calls: int = 0
    # The seq and the output tokens per second of the latest model calls.
    speeds: deque[tuple[int, float]] = field(default_factory=lambda: deque(maxlen=SPEEDS_KEPT))
    first: Event | None = field(default=None, compare=False)
    last: Event | None = field(default=None, compare=False)
    # The starts that no event has closed, each with its prompt.
    unclosed: dict[int, tuple[Event, Prompt | None]] = field(default_factory=dict, compare=False)
    # The events of the prompts that were typed, and the one of them that was typed last.
    _typed: list[Event] = field(default_factory=list, compare=False)
    _typed_last: Event | None = field(default=None, compare=False)
    _sub_agent_starts: dict[str | None, Event] = field(default_factory=dict, compare=False)

    @property
    def status(self) -> Status:
        if self.end:
            stop = self.end.result_as(SessionResult).stop
            if stop in ("interrupted", "aborted"):
                return "aborted" if stop == "aborted" else "interrupted"
            if self.end.success:
                return "succeeded"
            return "rejected" if self.run and self.run.rejected else "failed"
        if not self.alive:
            return "interrupted" if self.run else "idle"
        return "waiting" if self.run and self.run.unanswered else "running"

    @property
    def under_way(self) -> bool:
        return self.alive and not self.end

    @property
    def resumable(self) -> bool:
        """Whether it is a campaign that stopped, or was killed, before it had finished."""
        if report := self.report:
            return bool(report.resumable)
        prompt = self.latest_prompt
        return bool(self.run and not self.alive and prompt and prompt.kind == "campaign")

    @property
    def report(self) -> SessionResult | None:
        """What its end says."""
        return self.end.result_as(SessionResult) if self.end else None

    @property
    def pending(self) -> list[ApprovalRequested]:
        """The questions that wait for an answer, oldest first."""
        return list(self.run.unanswered.values()) if self.run and self.under_way else []

    @property
    def latest_prompt(self) -> Prompt | None:
        return self.prompts[max(self.prompts)] if self.prompts else None

    def state_of(self, worker: WorkerState) -> str:
        """The worker's state. One that was working when its run was killed is `interrupted`."""
        return "interrupted" if worker.state == "working" and not self.under_way else worker.state

    def open_step_of(self, worker: WorkerState) -> Entry | None:
        """The step that the worker is taking now."""
        step = worker.latest_step
        return step if step and step.seq in self.unclosed and self.under_way else None

    def apply(self, entry: Entry) -> None:
        event = entry.event
        self.first, self.last, self.last_seq = self.first or event, event, event.seq
        self.recorded_by.add(event.recorded_by)
        self.recorded_gaps += event.type == Gap.TYPE
        if event.type == RunStarted.TYPE and isinstance(entry.body, RunStarted):
            # A resume goes on with the same state, and a follow-up begins a new one.
            if not (self.run and self.run.prompt == (event.parent or 0)):
                self.run = RunState(entry.body)
            self.end = None
        if self.run:
            self.run.apply(entry)
            if prompt := self.prompts.get(self.run.prompt):
                prompt.sandboxes = self.run.sandboxes
        else:
            self.end = None
        if opens_prompt(entry):
            self._open_prompt(entry)
        if not self.agent and entry.agent and not entry.agent.startswith("human:"):
            self.agent = entry.agent
        if event.tool == SESSION_COMPLETE and isinstance(entry.body, AgentToolCall):
            self.end = None if entry.body.result_as(SessionResult).stop == IDLE else entry.body
            if self.end and (prompt := self.latest_prompt):
                prompt.end = self.end
            elif entry.body.result_as(SessionResult).answer and (prompt := self._prompt_of(entry)):
                prompt.answered = entry.body
        elif event.tool == PROMPT:
            self._sub_agent_starts.pop(event.agent, None)
        else:
            self._apply_work(entry)

    def _open_prompt(self, entry: Entry) -> None:
        event = entry.event
        prompt = self.prompts[event.seq] = Prompt(event.seq, entry)
        if event.tool == PROMPT:
            self._typed.append(event)
            self._typed_last = max(event, self._typed_last or event, key=_time)
            # Of five personas, the first to take a step does not stand for the rest.
            self.agent = self.agent or ("korg" if prompt.kind == "campaign" else None)

    def _apply_work(self, entry: Entry) -> None:
        event = entry.event
        start, prompt = self.unclosed.pop(event.started or 0, (None, None))
        if start is None:
            prompt = self._prompt_of(entry)
        elif prompt and prompt.seq == start.seq:
            prompt.entry = replace(entry, start=start)
        if event.type in STARTS:
            self.unclosed[event.seq] = event, prompt
        if entry.tool:
            self._count(entry, prompt, is_new=start is None or start.type != StepStarted.TYPE)
        if prompt and (entry.tool or start):
            prompt.agent = prompt.agent or entry.agent
            # The gap that closes a step may be recorded days later.
            if event.type != Gap.TYPE:
                prompt.worked_until = max(prompt.worked_until or "", event.timestamp or "")
            if entry.tool != INFERENCE:
                prompt.ends[event.started or event.seq] = event.seq
        if event.has_snapshot and not event.speculative and entry.changed_files:
            self.paths.update(change.path for change in entry.changed_files)
            if prompt:
                prompt.edits[event.seq] = entry.changed_files

    def _prompt_of(self, entry: Entry) -> Prompt | None:
        """The answer of `prompt_of`, from the prompts that were applied."""
        start, ledger, latest = entry.event, entry.ledger, self._typed_last
        if start.seq in self.prompts:
            return self.prompts[start.seq]
        if ledger and start.started:
            start = ledger.event(start.started)
        if ledger and is_sub_agent(entry):
            known = self._sub_agent_starts.get(entry.agent) or sub_agent_start(ledger, entry)
            if known:
                start = self._sub_agent_starts[entry.agent] = known
        elif start.imported and latest and _time(latest) <= _time(start):
            # The usual case in an import, which need not search the prompts.
            return self.prompts[latest.seq]
        in_force = prompt_in_force(start, reversed(self._typed))
        return self.prompts.get(in_force.seq) if in_force else None

    def _count(self, entry: Entry, prompt: Prompt | None, is_new: bool) -> None:
        """`is_new` is false for the end of a step, which was counted at its start."""
        call, worker = entry.body, self._worker_of(entry)
        totals = [self.counts, *(each.counts for each in (prompt, worker) if each)]
        if worker and entry.event.type == StepStarted.TYPE:
            worker.latest_step = entry
        if entry.tool == INFERENCE:
            if isinstance(call, AgentToolCall):
                self._count_model_call(call, totals)
                self.bill.seqs.append(entry.seq)
                if prompt:
                    prompt.bill.seqs.append(entry.seq)
            return
        for counts in totals:
            counts.steps += is_new and not is_korgs_own(entry)
        if prompt and is_new:
            prompt.steps.append(entry.event.started or entry.seq)
        if isinstance(call, AgentToolCall) and not call.success and call.tool_result.denied:
            self.denials.append(entry.seq)

    def _count_model_call(self, call: AgentToolCall, totals: list[Counts]) -> None:
        usage = call.usage
        for counts in totals:
            counts.model_calls += 1
            counts.usage += usage
        self.failed_model_calls += not call.event.success
        if usage.output and usage.output > 0 and call.duration_ms > 0:
            self.speeds.append((call.event.seq, round(1000 * usage.output / call.duration_ms, 1)))

    def _worker_of(self, entry: Entry) -> WorkerState | None:
        if self.run:
            return self.run.workers.get(entry.event.tag("worker") or "")
        if (name := entry.agent) and name not in self.agents:
            self.agents[name] = WorkerState(name, entry.seq)
        return self.agents.get(name or "")


def _time(event: Event) -> str:
    return str(event.timestamp)
