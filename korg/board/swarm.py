"""Turns a session's state into what the dashboards show: who does what, and how far it has come."""

import threading
import time
from dataclasses import replace

from korg.board.gates import POINTS_KEPT, drift_series, gates_of
from korg.board.plans import candidates_of, contract_of, question_of
from korg.board.priority import give_way
from korg.board.shapes.swarm import Persona, PersonaState, Point, Series, Swarm, Worker
from korg.history.project import Project
from korg.history.read import describe, short_agent
from korg.history.sessions import SessionState, WorkerState, catch_up, read_outline
from korg.text import one_line, printable

PERSONAS = ("captain", "harper", "benjamin", "lucas", "evaluator")
COUNTING_SECONDS = 0.08

_SESSIONS_KEPT = 8
_TEXT_CHARACTERS = 2000
_STATES: dict[str, PersonaState] = {
    "working": "working",
    "finished": "done",
    "interrupted": "interrupted",
}


def no_swarm() -> Swarm:
    return Swarm(gates=gates_of(SessionState("")))


class Swarms:
    """Keeps the state of the sessions that were last looked at, and brings it up to date.

    A long session is counted over several calls. Until that is done, its outline gives the status,
    the plan and the questions, so that these are current from the first call.
    """

    def __init__(self) -> None:
        self._states: dict[str, SessionState] = {}
        self._lock = threading.Lock()

    def of(self, project: Project, session: str) -> Swarm:
        with self._lock:
            # A state that an error leaves half applied is not put back.
            state = self._states.pop(session, None)
            if state is None or not _is_in_the_ledger(project, state):
                state = SessionState(session)
            counted = _count_for_a_while(project, state)
            if state.last is None:
                return no_swarm()
            self._states[session] = state
            if len(self._states) > _SESSIONS_KEPT:
                del self._states[next(iter(self._states))]
            if counted:
                return _swarm(state)
            outline = replace(read_outline(project, session), agents=state.agents)
            return replace(_swarm(outline), last_seq=state.last_seq, loading=True)


def _is_in_the_ledger(project: Project, state: SessionState) -> bool:
    """False once the ledger was replaced, or damaged before the state's last event."""
    found = project.ledger.last(through=state.last_seq)
    return bool(found and state.last and found.hash == state.last.hash)


def _count_for_a_while(project: Project, state: SessionState) -> bool:
    """Returns whether it reached the session's end."""
    deadline = time.monotonic() + COUNTING_SECONDS
    for _ in catch_up(project, state):
        give_way()
        if time.monotonic() > deadline:
            return False
    return True


def _swarm(state: SessionState) -> Swarm:
    run, prompt, report = state.run, state.latest_prompt, state.report
    workers = [_worker(state, each) for each in (run.workers if run else state.agents).values()]
    swarm = Swarm(
        session=one_line(state.session),
        task=_text(prompt.text) if prompt else "",
        status=state.status,
        summary=_text(report.summary) if report else "",
        workers=workers,
        gates=gates_of(state),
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
    return replace(
        swarm,
        kind=_text(prompt.kind) if prompt else "",
        mode=one_line(run.mode or ""),
        personas=[_persona(name, workers) for name in PERSONAS],
        contract=contract_of(state, run),
        candidates=candidates_of(run),
        pending=[question_of(request) for request in state.pending],
        confined=run.started.confined,
        retries=run.retries,
        progress=Series([Point(*share) for share in run.progress.items()][-POINTS_KEPT:]),
        drift=drift_series(run),
    )


def _worker(state: SessionState, worker: WorkerState) -> Worker:
    step, counts = state.open_step_of(worker), worker.counts
    name, doing = one_line(worker.name), str(describe(step)) if step else ""
    shown = _STATES.get(state.state_of(worker), "failed")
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
