"""A run as a fold over its events. Live progress, status and dashboards all read this."""

from dataclasses import dataclass, field
from typing import Any, Literal

from korg.history import runs
from korg.history.project.presence import is_running
from korg.history.project.projects import Project
from korg.history.read.entries import Entry
from korg.ledger import events
from korg.ledger.canonical import MAX_SAFE_INTEGER, Json

Status = Literal["running", "waiting", "succeeded", "failed", "interrupted", "aborted"]


@dataclass
class WorkerView:
    name: str
    persona: str
    job: str
    seq: int
    # `working`, or the reason why it stopped.
    state: str = "working"
    doing: str = ""
    steps: int = 0
    tokens: int = 0


@dataclass
class RunView:
    """Lists hold the fields of the events of that kind, each with its `seq`."""

    session: str
    seq: int = 0
    last_seq: int = 0
    task: str = ""
    kind: str | None = None
    mode: str | None = None
    capabilities: list[str] = field(default_factory=list)
    status: Status = "running"
    attended: bool = False
    workers: dict[str, WorkerView] = field(default_factory=dict)
    contract: Json | None = None
    candidates: list[Json] = field(default_factory=list)
    best: int | None = None
    drift: list[Json] = field(default_factory=list)
    # Questions that wait for a decision, by seq.
    pending: dict[int, Json] = field(default_factory=dict)
    denials: list[int] = field(default_factory=list)
    retries: int = 0
    failures: int = 0
    steps: int = 0
    tokens: int = 0
    # Time spent running: not between a stop and its resume, nor waiting for an answer.
    active_ms: int = 0
    report: Json | None = None
    _clock: int = 0

    def apply(self, entry: Entry) -> None:
        event = entry.event
        self._keep_time(entry)
        self.last_seq = event.seq
        if event.type == events.TOOL_CALL:
            self._apply_call(entry)
        else:
            self._apply_other(entry)
        if self.status in ("running", "waiting"):
            self.status = "waiting" if self.pending else "running"

    def _keep_time(self, entry: Entry) -> None:
        event = entry.event
        now = event.metadata["emitted_at"]["physical"]
        # The gap that closes a killed run's step may be recorded days later.
        if event.type == events.GAP:
            return
        if self._clock and self.status == "running" and event.type != runs.RUN_STARTED:
            self.active_ms += now - self._clock
        self._clock = now

    def _apply_call(self, entry: Entry) -> None:
        event = entry.event
        if event.tool == events.PROMPT and not self.seq:
            self.seq, self.task = event.seq, str(entry.arg("prompt"))
            self.kind = entry.arg("kind")
        elif event.tool == events.SESSION_COMPLETE:
            self.report = entry.read(event.result)
            self.status = ending_of(entry)
            self.stop_workers()
        elif worker := self.workers.get(event.tag("worker") or ""):
            self.count_step(worker, entry)

    def count_step(self, worker: WorkerView, entry: Entry) -> None:
        tokens = tokens_of(entry)
        worker.steps, worker.tokens = worker.steps + 1, worker.tokens + tokens
        self.steps, self.tokens = self.steps + 1, self.tokens + tokens
        worker.doing = ""
        if entry.tool == events.INFERENCE:
            self.failures += not entry.event.success
        elif entry.result("denied"):
            self.denials.append(entry.seq)

    def _apply_other(self, entry: Entry) -> None:
        event, body = entry.event, entry.event.body
        name = event.tag("worker") or ""
        match event.type:
            case runs.RUN_STARTED:
                self.stop_workers()
                self.status, self.report, self.attended = "running", None, body["attended"]
            case runs.MODE_SWITCHED:
                self.mode, self.capabilities = body["mode"], body["capabilities"]
            case runs.WORKER_STARTED:
                job = entry.member(body["job"], "type")
                worker = WorkerView(name, event.tag("persona") or "", job, event.seq)
                self.workers.setdefault(name, worker).state = "working"
            case runs.WORKER_FINISHED:
                self.workers[name].state = entry.member(body["stop"], "reason")
            case events.STEP_STARTED if name in self.workers:
                self.workers[name].doing = str(body["tool"])
            case runs.CONTRACT:
                self.contract = _fields(entry)
            case runs.CANDIDATE:
                self.candidates.append(_fields(entry))
                self.best = self.best or event.seq
            case runs.ARENA:
                self.best = body["ranking"][0]
            case runs.DRIFT_SCORED:
                self.drift.append(_fields(entry))
            case runs.APPROVAL_REQUESTED:
                self.pending[event.seq] = _fields(entry)
            case runs.DECISION_MADE:
                self.pending.pop(body["request"], None)
            case runs.EFFECT_RETRYING:
                self.retries += 1

    def stop_workers(self) -> None:
        self.pending.clear()
        for worker in self.workers.values():
            if worker.state == "working":
                worker.state, worker.doing = "interrupted", ""


def catch_up(project: Project, view: RunView, through: int = MAX_SAFE_INTEGER) -> list[Entry]:
    """Apply what the ledger has gained, and return it. A run whose leader died is interrupted."""
    ledger = project.ledger
    # Asked first: a run that ends between the two questions must not look killed.
    alive = is_running(project, view.session)
    found = ledger.find(after=view.last_seq, through=through, session=view.session)
    entries = [Entry(event, ledger=ledger) for event in found]
    for entry in entries:
        view.apply(entry)
    if not alive and view.status in ("running", "waiting"):
        view.status = "interrupted"
        view.stop_workers()
    return entries


def run_view(project: Project, session: str, through: int = MAX_SAFE_INTEGER) -> RunView:
    view = RunView(session)
    catch_up(project, view, through)
    return view


def ending_of(end: Entry) -> Status:
    stop: Status = end.result("stop")
    if stop in ("interrupted", "aborted"):
        return stop
    return "succeeded" if end.event.success else "failed"


def tokens_of(entry: Entry) -> int:
    """As the server counted them; 0 for anything but a model's reply."""
    counts = entry.arg("prompt_tokens"), entry.result("completion_tokens")
    return sum(n for n in counts if type(n) is int) if entry.tool == events.INFERENCE else 0


def _fields(entry: Entry) -> Json:
    plumbing = ("event_type", "timestamp", "payload_refs", "redacted")
    body: dict[str, Any] = {k: v for k, v in entry.event.body.items() if k not in plumbing}
    return {**entry.read(body), "seq": entry.seq}


def resume_command(session: str, stop: str | None, detail: str) -> str:
    """With the flag that gives more of whichever budget `detail` says is used up."""
    flags = {"step": "--max-steps 500", "token": "--max-tokens 1000000"}
    flag = next((flag for unit, flag in flags.items() if unit in detail), "--max-time 1h")
    return f"resume {session} {flag}" if stop == "out_of_budget" else f"resume {session}"
