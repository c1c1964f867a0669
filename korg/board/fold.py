"""One session, folded as it grows."""

import heapq
import time
from collections import Counter, deque
from dataclasses import dataclass

from korg.board.priority import give_way
from korg.board.sessions import SessionRange
from korg.board.shapes.swarm import Point
from korg.history import runs
from korg.history.read.entries import Entry
from korg.history.sessions.campaigns import RunView, WorkerView
from korg.ledger.events import GAP, INFERENCE, PROMPT, SESSION_COMPLETE, STEP_STARTED, TOOL_CALL

POINTS_KEPT = 120
COUNTING_SECONDS = 0.08

_MILESTONE_TYPES = (
    runs.RUN_STARTED,
    runs.MODE_SWITCHED,
    runs.WORKER_STARTED,
    runs.WORKER_FINISHED,
    runs.CONTRACT,
    runs.CANDIDATE,
    runs.ARENA,
    runs.DRIFT_SCORED,
    runs.APPROVAL_REQUESTED,
    runs.DECISION_MADE,
    runs.EFFECT_RETRYING,
)


@dataclass
class Build:
    worker: str
    # None is the task as a whole.
    package: str | None
    rivals: int


class Fold:
    """Milestones are few, and are applied at once, so that the plan and questions are current.

    Steps may be very many. They only add up, so they are counted afterwards, some at each call.
    """

    def __init__(self, session: str) -> None:
        self.run = RunView(session)
        self.started: Entry | None = None
        self.prompt: Entry | None = None
        # In a session that is no run, each agent stands for a worker.
        self.agents: dict[str, WorkerView] = {}
        # By worker: the event that began its job, and its latest step.
        self.jobs: dict[str, Entry] = {}
        self.latest: dict[str, Entry] = {}
        # This round's, by package and rival.
        self.builds: dict[tuple[str | None, int], Build] = {}
        self.choices: Counter[str] = Counter()
        self.decided: int | None = None
        self.rates: deque[Point] = deque(maxlen=POINTS_KEPT)
        self.progress: deque[Point] = deque(maxlen=POINTS_KEPT)
        # The last seq whose milestones are applied, its hash, and the last whose steps are.
        self.reached, self._hash, self.counted = 0, "", 0
        self._round_over = False

    def continues(self, span: SessionRange) -> bool:
        """False once the ledger no longer holds what was folded."""
        known = span.ledger.last(through=self.reached)
        return (known.hash if known else "") == self._hash

    def catch_up(self, span: SessionRange) -> None:
        if span.last > self.reached:
            self._apply_milestones(span)
        deadline = time.monotonic() + COUNTING_SECONDS
        ledger = span.ledger
        for event in ledger.find(after=self.counted, through=self.reached, session=span.session):
            if event.type in (TOOL_CALL, STEP_STARTED, GAP):
                self._count(Entry(event, ledger=ledger))
            self.counted = event.seq
            give_way()
            if time.monotonic() > deadline:
                break

    def _apply_milestones(self, span: SessionRange) -> None:
        kinds = [span.find(self.reached, type=kind) for kind in _MILESTONE_TYPES]
        if self.started or next(span.find(self.reached, type=runs.RUN_STARTED), None):
            kinds.append(span.find(self.reached, tool=SESSION_COMPLETE))
        if prompt := next(span.find(self.reached, True, tool=PROMPT), None):
            self.prompt = Entry(prompt, ledger=span.ledger)
        for event in heapq.merge(*kinds, key=lambda event: event.seq):
            self._apply(Entry(event, ledger=span.ledger))
        self.reached, self._hash = span.last, span.ledger.event(span.last).hash

    def _apply(self, entry: Entry) -> None:
        self.run.apply(entry)
        event = entry.event
        worker = event.tag("worker") or ""
        match event.type:
            case runs.RUN_STARTED:
                self.started = entry
            case runs.CONTRACT:
                self.builds.clear()
                self._note_progress(entry.seq)
            case runs.ARENA:
                self._round_over = True
            case runs.DECISION_MADE:
                self.choices[event.body["choice"]] += 1
                self.decided = entry.seq
            case runs.WORKER_STARTED:
                self.jobs[worker] = entry
                if self.run.workers[worker].job == "build":
                    self._begin_build(worker, entry)
            case runs.WORKER_FINISHED if self.run.workers[worker].job == "build":
                self._note_progress(entry.seq)

    def _begin_build(self, worker: str, entry: Entry) -> None:
        if self._round_over:
            self._round_over = False
            self.builds.clear()
            self._note_progress(entry.seq)
        job = entry.event.body["job"]
        package = entry.member(entry.member(job, "package"), "id")
        build = Build(worker, package, entry.member(job, "rivals") or 1)
        self.builds[package, entry.member(job, "rival")] = build

    def _note_progress(self, seq: int) -> None:
        contract = self.run.contract or {}
        packages = contract.get("packages")
        if packages and isinstance(packages, list) and contract["state"] != "sent_back":
            workers, builds = self.run.workers, self.builds.values()
            built = sum(1 / b.rivals for b in builds if workers[b.worker].state == "finished")
            self.progress.append(Point(seq, round(built / len(packages), 3)))

    def _count(self, entry: Entry) -> None:
        event = entry.event
        if event.tool in (PROMPT, SESSION_COMPLETE):
            return
        if self.started:
            self.run.apply(entry)
            self.latest[event.tag("worker") or ""] = entry
        elif entry.agent:
            self._count_foreign(entry, entry.agent)
        if event.tool == INFERENCE:
            tokens, duration = entry.result("completion_tokens"), event.body.get("duration_ms")
            if type(tokens) is int and type(duration) is int and tokens > 0 and duration > 0:
                self.rates.append(Point(event.seq, round(1000 * tokens / duration, 1)))

    def _count_foreign(self, entry: Entry, name: str) -> None:
        event, run = entry.event, self.run
        agent = self.agents.setdefault(name, WorkerView(name, "", "", event.seq))
        self.latest[name] = entry
        if event.type == TOOL_CALL:
            run.count_step(agent, entry)
