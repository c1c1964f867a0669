"""Turns a session's state into what the dashboards show: who does what, and how far it has come."""

import heapq
import threading
from itertools import chain
from typing import Literal

from msgspec.structs import replace

from korg.board.folds import Folds, counting_deadline, finishes
from korg.board.gates import POINTS_KEPT, drift_series, gates_of
from korg.board.shapes.swarm import (
    Candidate,
    Contract,
    Criterion,
    Opinion,
    Package,
    PackageState,
    Persona,
    PersonaState,
    Point,
    Question,
    Series,
    Swarm,
    Worker,
)
from korg.history.control import QUESTIONS, landing_facts
from korg.history.events import ApprovalRequested, PlannedCriterion, PlannedPackage
from korg.history.project import Project, is_running
from korg.history.read import describe, short_agent
from korg.history.sessions import (
    RunState,
    SessionState,
    Standing,
    WorkerState,
    effects_of,
    read_effects,
    read_outline,
)
from korg.text import one_line, printable

PERSONAS = ("captain", "harper", "benjamin", "lucas", "evaluator")
PATHS_SHOWN = 200
NO_MODEL = "no model (repair search)"

_TEXT_CHARACTERS = 2000
# A package has the first of these states that one of its builders has.
_STATES: dict[str, Literal["working", "done", "interrupted"]] = {
    "working": "working",
    "finished": "done",
    "interrupted": "interrupted",
}


def swarm_of(project: Project, folds: Folds, session: str) -> Swarm:
    """Until a long session is counted, its outline gives the status, the plan and the questions."""
    deadline = counting_deadline()
    with folds.of(project, session, deadline) as (state, counted):
        if state.last is None:
            return Swarm()
        effects = (each for p in state.prompts.values() for each in read_effects(project, p))
        if counted and finishes(chain(state.bill.pricing(project.ledger), effects), deadline):
            cost, paths = state.bill.cost(project.ledger), _changed_paths(project, state)
            return replace(
                _swarm(state),
                cost_usd=cost.usd,
                cost=cost.in_words(),
                paths=[one_line(path) for path in heapq.nsmallest(PATHS_SHOWN, paths)],
                changed=len(paths),
            )
        outline = read_outline(project, session)
        outline.agents = state.agents
        return replace(_swarm(outline), last_seq=state.last_seq, loading=True)


class Questions:
    """Finds the questions that wait, in all runs, without reading the runs that have ended."""

    def __init__(self) -> None:
        self._seen = 0
        self._sessions: set[str] = set()
        self._lock = threading.Lock()

    def waiting(self, project: Project) -> list[Question]:
        """Oldest first."""
        with self._lock:
            ledger = project.ledger
            # The ledger was replaced by a shorter one.
            if self._seen and not any(ledger.find(after=self._seen - 1)):
                self._seen = 0
            for asked in ledger.find(type=ApprovalRequested.TYPE, after=self._seen):
                self._sessions.add(asked.session)
                self._seen = asked.seq
            alive = (name for name in self._sessions if is_running(project, name))
            states = [read_outline(project, name) for name in alive]
            self._sessions = {state.session for state in states if state.pending}
        found = (question for state in states for question in _questions(state))
        return sorted(found, key=lambda question: question.seq)


def _changed_paths(project: Project, state: SessionState) -> set[str]:
    """With the private files, which the fold lacks, and without what has been taken back."""
    standing = Standing(project.ledger, state.first.seq if state.first else 0)
    own = {seq for prompt in state.prompts.values() for seq in prompt.ends.values()}
    effects = (each for prompt in state.prompts.values() for each in effects_of(project, prompt))
    left, undone = set[str](), set[str]()
    for effect in effects:
        if effect.seq in own and (effect.changes or effect.unshown):
            paths = undone if standing.is_undone(effect.seq) else left
            paths.update(effect.unshown, (change.path for change in effect.changes))
    return (state.paths - undone) | left


def _swarm(state: SessionState) -> Swarm:
    run, prompt, report = state.run, state.latest_prompt, state.report
    workers = [_worker(state, each) for each in (run.workers if run else state.agents).values()]
    swarm = Swarm(
        session=one_line(state.session),
        task=_text(prompt.text) if prompt else "",
        status=state.status,
        summary=_text(report.summary) if report else "",
        answer=printable(report.answer or "") if report else "",
        workers=workers,
        gates=gates_of(state),
        prompts=len(state.prompts),
        denials=len(state.denials),
        tokens=state.counts.tokens or 0,
        steps=state.counts.steps,
        model_calls=state.counts.model_calls,
        failures=state.failed_model_calls,
        tokens_per_second=Series([Point(*speed) for speed in state.speeds]),
        seq=state.first.seq if state.first else 0,
        last_seq=state.last_seq,
    )
    if run is None:
        return swarm
    models = (
        each.model or each.provider or ""
        for each in run.started.personas.values()
        if each.provider != "deterministic"
    )
    return replace(
        swarm,
        kind=_text(prompt.kind) if prompt else "",
        mode=one_line(run.mode or ""),
        personas=[_persona(name, workers) for name in PERSONAS],
        contract=_contract(state, run),
        candidates=_candidates(run),
        pending=_questions(state),
        resumable=state.resumable,
        model=one_line(", ".join(dict.fromkeys(models))) or NO_MODEL,
        takes_remarks=state.under_way and run.started.takes_remarks,
        confined=all(each.name for each in run.sandboxes),
        retries=run.retries,
        progress=Series([Point(*share) for share in run.progress.items()][-POINTS_KEPT:]),
        drift=drift_series(run),
    )


def _worker(state: SessionState, worker: WorkerState) -> Worker:
    step, counts = state.open_step_of(worker), worker.counts
    name, doing = one_line(worker.name), str(describe(step)) if step else ""
    shown: PersonaState = _STATES.get(state.state_of(worker), "failed")
    if worker.started is None:
        name, shown = short_agent(worker.name), "working" if step else "idle"
    elif any(request.worker == worker.name for request in state.pending):
        shown, doing = "waiting", "waits for an answer"
    elif shown == "working":
        doing = doing or describe(worker.started).detail
    else:
        doing = one_line(worker.state.replace("_", " ")) if shown == "failed" else ""
    persona, job = one_line(worker.persona), one_line(worker.job.type if worker.job else "")
    return Worker(name, persona, job, worker.seq, shown, doing, counts.steps, counts.tokens or 0)


def _persona(name: str, workers: list[Worker]) -> Persona:
    own = [worker for worker in workers if worker.persona == name]
    if not own:
        return Persona(name)
    busiest = max(own, key=lambda w: (w.state == "waiting", w.state == "working", w.seq))
    steps, tokens = sum(w.steps for w in own), sum(w.tokens for w in own)
    return Persona(name, busiest.state, busiest.doing, steps, tokens)


def _text(value: str | None) -> str:
    return printable((value or "")[:_TEXT_CHARACTERS])


def _contract(state: SessionState, run: RunState) -> Contract | None:
    contract, best = run.contract, run.best_candidate
    if contract is None:
        return None
    return Contract(
        contract.event.seq,
        contract.round,
        contract.state,
        printable(contract.feedback),
        [_package(each, _package_state(state, run, each)) for each in contract.packages],
        _criteria(contract.criteria, best.criteria if best else None),
    )


def _candidates(run: RunState) -> list[Candidate]:
    return [
        Candidate(
            seq,
            one_line(each.name or ""),
            one_line(each.check),
            len(each.changes) if each.files_changed is None else each.files_changed,
            each.lines_added or 0,
            each.lines_removed or 0,
            seq == run.best,
            Opinion(said.score, one_line(said.text, 300)) if (said := each.model_opinion) else None,
        )
        for seq, each in run.candidates.items()
    ]


def _questions(state: SessionState) -> list[Question]:
    run, prompt = state.run, state.latest_prompt
    session, task = one_line(state.session), _text(prompt.text) if prompt else ""
    asked = (_question(request, run) for request in state.pending if run)
    return [replace(question, session=session, task=task) for question in asked]


def _question(request: ApprovalRequested, run: RunState) -> Question:
    subject, seq = request.subject, request.event.seq
    text, amend = QUESTIONS[subject]
    if subject == "plan":
        proposed = request.contract
        packages = [_package(each, "pending") for each in proposed.packages] if proposed else []
        criteria = _criteria(proposed.criteria, None) if proposed else []
        plan = Contract(seq, request.round or 0, "proposed", "", packages, criteria)
        return Question(seq, subject, text, "", amend, plan=plan)
    if subject == "command":
        note = one_line(f"{request.worker} wants to run this. {request.reason}")
        return Question(seq, subject, text, note, amend, command=printable(request.command or ""))
    note = one_line(request.caveat or "The check passes.")
    candidate = run.candidates.get(request.candidate or 0)
    facts = landing_facts(request, candidate) if candidate else []
    facts += [("warning", one_line(each)) for each in request.warnings or []]
    amend = amend if run.started.takes_remarks else ""
    return Question(seq, subject, text, note, amend, candidate=request.candidate, facts=facts)


def _package(package: PlannedPackage, state: PackageState) -> Package:
    files, after = list(map(one_line, package.files)), list(map(one_line, package.after))
    task, check = printable(package.task), printable(package.check or "")
    return Package(one_line(package.id), task, files, after, check, state)


def _criteria(
    planned: list[PlannedCriterion], measured: list[PlannedCriterion] | None
) -> list[Criterion]:
    met = {each.text: each.met for each in measured or [] if isinstance(each.met, bool)}
    return [
        Criterion(printable(each.text), printable(each.command or ""), met.get(each.text))
        for each in planned
    ]


def _package_state(state: SessionState, run: RunState, package: PlannedPackage) -> PackageState:
    # A builder is not told of a package that only repeats the task.
    prompt = state.latest_prompt
    name = None if prompt and package.task == prompt.text and not package.files else package.id
    states = {state.state_of(each) for (built, _), each in run.builders.items() if built == name}
    found = (shown for stored, shown in _STATES.items() if stored in states)
    return next(found, "failed" if states else "pending")
