"""The state of one of korg's own runs: its workers, plan, candidates and questions."""

from collections import Counter
from dataclasses import dataclass, field

from korg.history.events import (
    AgentToolCall,
    ApprovalRequested,
    Arena,
    Candidate,
    Contract,
    DecisionMade,
    DriftScored,
    EffectRetrying,
    Gap,
    ModeSwitched,
    RunStarted,
    StepStarted,
    WorkerFinished,
    WorkerJob,
    WorkerPlaced,
    WorkerStarted,
)
from korg.history.read import Entry
from korg.history.sessions.counts import Counts
from korg.ledger.confinement import Confinement, confinement_of
from korg.ledger.events import SESSION_COMPLETE

# The types of event that decide whether a run is under way, and all that change its state.
STATUS_EVENTS = (RunStarted, ApprovalRequested, DecisionMade)
RUN_EVENTS = (
    *STATUS_EVENTS,
    *(ModeSwitched, WorkerStarted, WorkerFinished, Contract, Candidate, Arena),
    *(DriftScored, EffectRetrying, WorkerPlaced),
)


@dataclass
class WorkerState:
    """One of a run's workers or, in any other session, an agent."""

    name: str
    seq: int
    persona: str = ""
    # `working`, or the reason why it stopped.
    state: str = "working"
    counts: Counts = field(default_factory=Counts)
    # The event that gave it its job, and the start of its latest step.
    started: Entry | None = field(default=None, compare=False)
    latest_step: Entry | None = field(default=None, compare=False)

    @property
    def job(self) -> WorkerJob | None:
        body = self.started.body if self.started else None
        return body.job if isinstance(body, WorkerStarted) else None


@dataclass
class RunState:
    """What a run's events say of its latest prompt. `SessionState` knows whether it still runs."""

    # From its latest start or resume.
    started: RunStarted
    mode: str | None = None
    # Each different sandbox of its starts and of its workers on a cluster.
    sandboxes: list[Confinement] = field(default_factory=list)
    workers: dict[str, WorkerState] = field(default_factory=dict)
    contract: Contract | None = None
    # This round's builders, by the id of their package and their number among its rivals.
    builders: dict[tuple[str | None, int | None], WorkerState] = field(default_factory=dict)
    # The share of the contract's packages that were built, at each seq that may have changed it.
    progress: dict[int, float] = field(default_factory=dict)
    candidates: dict[int, Candidate] = field(default_factory=dict)
    # The seq of the best candidate so far.
    best: int | None = None
    drift: list[DriftScored] = field(default_factory=list)
    unanswered: dict[int, ApprovalRequested] = field(default_factory=dict)
    # How often each answer was given, and the seq of the latest.
    choices: Counter[str] = field(default_factory=Counter)
    decided: int | None = None
    # The latest answer turned down a plan or a landing, which ends the run.
    rejected: bool = False
    retries: int = 0
    # Time spent running: not between a stop and its resume, nor waiting for an answer.
    active_ms: int = 0
    _clock: int = 0
    _stopped: bool = False
    _round_over: bool = False

    @property
    def prompt(self) -> int:
        """The seq of the prompt that it carries out."""
        return self.started.event.parent or 0

    @property
    def best_candidate(self) -> Candidate | None:
        return self.candidates.get(self.best or 0)

    @property
    def charged_steps(self) -> int:
        """What counts against `--max-steps`: model calls, and tool steps that measure nothing."""
        workers = self.workers.values()
        charged = (each for each in workers if not (each.job and each.job.type == "measure"))
        steps = sum(each.counts.steps for each in charged)
        return steps + sum(each.counts.model_calls for each in workers)

    def apply(self, entry: Entry) -> None:
        event = entry.event
        # The gap that closes a killed run's step may be recorded days later.
        if event.type != Gap.TYPE:
            self._keep_time(entry)
        if event.tool == SESSION_COMPLETE:
            self._stop()
        elif event.type not in (AgentToolCall.TYPE, StepStarted.TYPE):
            self._apply_milestone(entry)

    def _keep_time(self, entry: Entry) -> None:
        now = entry.event.recorded_ms
        if not (self._stopped or self.unanswered or entry.event.type == RunStarted.TYPE):
            self.active_ms += now - self._clock
        self._clock = now

    def _apply_milestone(self, entry: Entry) -> None:
        seq, name = entry.seq, entry.event.tag("worker") or ""
        if (used := confinement_of(entry.event)) and used not in self.sandboxes:
            self.sandboxes.append(used)
        match entry.body:
            case RunStarted() as started:
                self._stop()
                self.started, self._stopped = started, False
            case ModeSwitched(mode=mode):
                self.mode = mode
            case WorkerStarted(job=job):
                persona = entry.event.tag("persona") or ""
                worker = self.workers.setdefault(name, WorkerState(name, seq, persona))
                worker.state, worker.started = "working", entry
                if job.type == "build":
                    if self._round_over:
                        self._begin_round(seq)
                    self.builders[job.package.id if job.package else None, job.rival] = worker
            case WorkerFinished(stop=stop) if name in self.workers:
                worker = self.workers[name]
                worker.state = stop.reason
                if worker.job and worker.job.type == "build":
                    self._note_progress(seq)
            case Contract() as contract:
                self.contract = contract
                self._begin_round(seq)
            case Candidate() as candidate:
                self.candidates[seq], self.best = candidate, self.best or seq
            case Arena(ranking=[best, *_]):
                self.best, self._round_over = best, True
            case DriftScored() as score:
                self.drift.append(score)
            case ApprovalRequested() as request:
                self.unanswered[seq] = request
            case DecisionMade(request=asked, choice=choice):
                question = self.unanswered.pop(asked, None)
                ends_the_run = question is not None and question.subject != "command"
                self.rejected = ends_the_run and choice == "reject"
                self.choices[choice] += 1
                self.decided = seq
            case EffectRetrying():
                self.retries += 1

    def _stop(self) -> None:
        self._stopped = True
        self.unanswered.clear()
        for worker in self.workers.values():
            if worker.state == "working":
                worker.state, worker.latest_step = "interrupted", None

    def _begin_round(self, seq: int) -> None:
        self._round_over = False
        self.builders.clear()
        self._note_progress(seq)

    def _note_progress(self, seq: int) -> None:
        contract = self.contract
        if contract and contract.packages and contract.state != "sent_back":
            jobs = (each.job for each in self.builders.values() if each.state == "finished")
            built = sum(1 / (job.rivals or 1) for job in jobs if job)
            self.progress[seq] = round(built / len(contract.packages), 3)


def resume_command(session: str, stop: str | None, detail: str) -> str:
    """The words of `korg resume`, with the flag for whichever budget `detail` says is used up."""
    flags = {"step": "--max-steps 500", "token": "--max-tokens 10000000", "$": "--max-cost 10"}
    flag = next((flag for unit, flag in flags.items() if unit in detail), "--max-time 1h")
    return f"resume {session} {flag}" if stop == "out_of_budget" else f"resume {session}"
