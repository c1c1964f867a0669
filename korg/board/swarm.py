"""Who does what in a session, and how far it has come."""

import threading
from copy import copy
from dataclasses import replace

from korg.board.fold import Fold
from korg.board.gates import GATES, drift_series, gates_of
from korg.board.plans import candidates_of, contract_of, question_of
from korg.board.sessions import SessionRange, span_of, status_of
from korg.board.shapes.ledger import Status
from korg.board.shapes.swarm import Gate, Persona, PersonaState, Series, Swarm, Worker
from korg.history.project.presence import is_running
from korg.history.project.projects import Project
from korg.history.read.describe import describe, short_agent
from korg.history.read.entries import Entry
from korg.history.sessions.campaigns import WorkerView
from korg.ledger.events import SESSION_COMPLETE, STEP_STARTED
from korg.text import one_line, printable

PERSONAS = ("captain", "harper", "benjamin", "lucas", "evaluator")

_FOLDS_KEPT = 8
_TEXT_CHARACTERS = 2000
_STATES: dict[str, PersonaState] = {
    "working": "working",
    "finished": "done",
    "interrupted": "interrupted",
}


def no_swarm() -> Swarm:
    return Swarm(gates=[Gate(name) for name in GATES])


class Swarms:
    """Keeps the folds of the sessions that were last looked at."""

    def __init__(self) -> None:
        self._folds: dict[str, Fold] = {}
        self._lock = threading.Lock()

    def of(self, project: Project, session: str) -> Swarm:
        with self._lock:
            # Asked first: a run that ends between the two questions must not look killed.
            alive = is_running(project, session)
            span = span_of(project.ledger, session)
            if span is None:
                return no_swarm()
            # A fold that an error leaves half applied is not put back.
            fold = self._folds.pop(session, None)
            if fold is None or not fold.continues(span):
                fold = Fold(session)
            fold.catch_up(span)
            self._folds[session] = fold
            if len(self._folds) > _FOLDS_KEPT:
                del self._folds[next(iter(self._folds))]
            if fold.started is None:
                return _swarm(fold, span, status_of(project, session))
            if not alive and fold.run.status in ("running", "waiting"):
                fold = _interrupted(fold)
            return _swarm(fold, span, fold.run.status)


def _interrupted(fold: Fold) -> Fold:
    """A copy, as the ledger does not say so: the session's process may yet come back."""
    fold = copy(fold)
    workers = {name: replace(worker) for name, worker in fold.run.workers.items()}
    fold.run = replace(fold.run, workers=workers, pending={}, status="interrupted")
    fold.run.stop_workers()
    return fold


def _swarm(fold: Fold, span: SessionRange, status: Status) -> Swarm:
    run, started, prompt = fold.run, fold.started, fold.prompt
    if started:
        workers = [_worker(fold, worker) for worker in run.workers.values()]
    else:
        workers = [_agent(fold, agent, status) for agent in fold.agents.values()]
    end = None if status in ("running", "waiting") else span.latest(tool=SESSION_COMPLETE)
    is_over = end and end.seq > (started.seq if started else span.last - 1)
    return Swarm(
        session=one_line(span.session),
        task=_text(prompt.arg("prompt")) if prompt else "",
        kind=_text(prompt.arg("kind")) if prompt and started else "",
        mode=one_line(run.mode or ""),
        status=status,
        summary=_text(Entry(end, ledger=span.ledger).result("summary")) if end and is_over else "",
        personas=[_persona(name, workers) for name in PERSONAS] if started else [],
        workers=workers,
        contract=contract_of(fold),
        candidates=candidates_of(fold),
        pending=[question_of(request) for request in run.pending.values()],
        gates=gates_of(fold),
        confined=started.event.body["confined"] if started else None,
        denials=len(run.denials),
        tokens=run.tokens,
        steps=run.steps,
        retries=run.retries,
        failures=run.failures,
        tokens_per_second=Series(list(fold.rates)),
        progress=Series(list(fold.progress)),
        drift=drift_series(fold),
        seq=span.first,
        last_seq=fold.counted,
        loading=fold.counted < fold.reached,
    )


def _worker(fold: Fold, view: WorkerView) -> Worker:
    state, doing = _STATES.get(view.state, "failed"), ""
    if any(request.get("worker") == view.name for request in fold.run.pending.values()):
        state, doing = "waiting", "waits for an answer"
    elif state == "working":
        doing = _open_step(fold, view.name) or describe(fold.jobs[view.name]).detail
    elif state == "failed":
        doing = one_line(view.state.replace("_", " "))
    name, persona, job = (one_line(str(each)) for each in (view.name, view.persona, view.job))
    return Worker(name, persona, job, view.seq, state, doing, view.steps, view.tokens)


def _agent(fold: Fold, view: WorkerView, status: Status) -> Worker:
    doing = _open_step(fold, view.name) if status == "running" else ""
    state: PersonaState = "working" if doing else "idle"
    return Worker(short_agent(view.name), "", "", view.seq, state, doing, view.steps, view.tokens)


def _open_step(fold: Fold, name: str) -> str:
    latest = fold.latest.get(name)
    is_open = latest and latest.event.type == STEP_STARTED and fold.counted == fold.reached
    return str(describe(latest)) if latest and is_open else ""


def _persona(name: str, workers: list[Worker]) -> Persona:
    own = [worker for worker in workers if worker.persona == name]
    if not own:
        return Persona(name)
    telling = max(own, key=lambda w: (w.state == "waiting", w.state == "working", w.seq))
    steps, tokens = sum(w.steps for w in own), sum(w.tokens for w in own)
    return Persona(name, telling.state, telling.doing, steps, tokens)


def _text(value: object) -> str:
    return printable(value[:_TEXT_CHARACTERS]) if isinstance(value, str) else ""
