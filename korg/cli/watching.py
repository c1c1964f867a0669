"""Follows a run at the terminal until it ends, and asks its questions.

Its progress goes to stderr: a line for each finished step, and below them who is at work.
"""

from concurrent.futures import Future, wait
from functools import partial

from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from korg.cli.output import err
from korg.cli.questions import ask
from korg.cli.render.tree import entry_row
from korg.history.control import decision_on, record_decision
from korg.history.events import (
    Actor,
    ApprovalRequested,
    DriftScored,
    LeaseAcquired,
    LeaseReleased,
    RunStarted,
    WorkerFinished,
    WorkerStarted,
)
from korg.history.read import STARTS, Entry
from korg.history.sessions import SessionState, catch_up, read_session
from korg.ledger.events import SESSION_COMPLETE
from korg.runtime.leader import Leader, RunReport
from korg.text import one_line

_POLL_SECONDS = 0.1


def watch(leader: Leader, future: Future[RunReport]) -> None:
    project, spinner = leader.project, Spinner("dots", style="cyan")
    state = read_session(project, leader.session, through=leader.started.seq)
    live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False)

    def is_open(question: str) -> bool:
        return not (future.done() or decision_on(project.ledger, leader.session, question))

    try:
        over = False
        while not over:
            over = bool(wait([future], _POLL_SECONDS).done)
            for entry in filter(_is_news, list(catch_up(project, state))):
                err.print(entry_row(Text(f"{entry.seq:>4} ", "cyan"), entry))
            if err.is_terminal:
                live.start()
                live.update(_at_work(state, spinner), refresh=True)
            if request := next(iter(state.pending), None):
                live.stop()
                if decision := ask(project, request, partial(is_open, request.question)):
                    record_decision(project.ledger, request.event, decision, Actor.USER)
    finally:
        live.stop()


def _at_work(state: SessionState, spinner: Spinner) -> Table:
    table = Table.grid(padding=(0, 1))
    for worker in state.run.workers.values() if state.run else ():
        if state.state_of(worker) == "working" and worker.job:
            step = state.open_step_of(worker)
            who = "" if worker.name == worker.persona else f"{worker.name}: "
            table.add_row(
                "  ",
                spinner,
                Text(worker.persona.title(), "bold"),
                Text(one_line(f"{who}{step.tool if step else worker.job.type}", 40)),
                Text(", ".join(worker.counts.in_words()), "dim"),
            )
    return table


def _is_news(entry: Entry) -> bool:
    match entry.body:
        case WorkerFinished(stop=stop):
            return bool(stop.detail or stop.reason != "finished")
        case DriftScored(flagged=flagged):
            return bool(flagged)
        case RunStarted() | WorkerStarted() | ApprovalRequested():
            return False
        case LeaseAcquired() | LeaseReleased():
            return False
    return entry.event.type not in STARTS and entry.tool != SESSION_COMPLETE
