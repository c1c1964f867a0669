"""Follows a run at the terminal until it ends, asks its questions, and takes remarks.

Its progress goes to stderr: a line for each finished step, and below them who is at work.
"""

import sys
import termios
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from select import select

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table

from korg.cli.keyboard import Keyboard
from korg.cli.output import can_ask, err, notice
from korg.cli.render.patches import show_changes
from korg.cli.render.tree import entry_row
from korg.cli.styled import Text
from korg.errors import KorgError
from korg.history.control import QUESTIONS, Decision, decision_on, landing_facts, record_decision
from korg.history.events import (
    Actor,
    ApprovalRequested,
    Candidate,
    DriftScored,
    LeaseAcquired,
    LeaseReleased,
    ProposedPlan,
    RunStarted,
    WorkerFinished,
    WorkerStarted,
    lacks_the_change,
)
from korg.history.project import Project
from korg.history.read import STARTS, Entry, changes_of
from korg.history.sessions import SessionState, catch_up, read_session, record_remark
from korg.ledger.events import SESSION_COMPLETE
from korg.runtime.leader import Leader, RunReport
from korg.text import one_line, printable

_POLL_SECONDS = 0.1
_AMENDS = ("a", "amend", "s", "send", "send back")
# Typed ahead of a question, these are no remarks.
_ANSWERS = ("", "y", "yes", "n", "no")


def watch(leader: Leader, future: Future[RunReport]) -> None:
    project, spinner = leader.project, Spinner("dots", style="cyan")
    state = read_session(project, leader.session, through=leader.started.seq)
    live = Live(console=err.rich, transient=True, auto_refresh=False, redirect_stdout=False)
    keyboard = Keyboard()
    # Unattended and in a pipe, the keys may be meant for a pager.
    listens = leader.takes_remarks and can_ask() and (leader.attended or sys.stdout.isatty())

    def is_open(question: str) -> bool:
        return not (future.done() or decision_on(project.ledger, leader.session, question))

    try:
        over = False
        while not over:
            over = bool(wait([future], _POLL_SECONDS).done)
            if listens and (lines := keyboard.lines()):
                _remark(leader, lines)
            for entry in filter(_is_news, list(catch_up(project, state))):
                err.print(entry_row(Text(f"{entry.seq:>4} ", "cyan"), entry))
            if err.is_terminal:
                live.start()
                box = [_remark_box(keyboard.typed)] if listens else []
                live.update(Group(_at_work(state, spinner), *box), refresh=True)
            # A question waits for a remark that is half typed.
            if state.pending and keyboard.typed.lower() in _ANSWERS:
                request, keyboard.typed = state.pending[0], ""
                live.stop()
                keyboard.release()
                still_open = partial(is_open, request.question)
                if decision := _ask(project, request, still_open, leader.takes_remarks):
                    record_decision(project.ledger, request.event, decision, Actor.USER)
    finally:
        live.stop()
        keyboard.release()
    if keyboard.typed:
        notice(f"The run ended before you sent this remark: {keyboard.typed}")


def _remark(leader: Leader, lines: list[str]) -> None:
    if text := "\n".join(line for line in lines if line.lower() not in _ANSWERS):
        try:
            record_remark(leader.project, leader.session, text, Actor.USER)
        except KorgError as error:
            notice(f"{error.message} {error.hint or ''} It was: {text}")


def _remark_box(typed: str) -> Text:
    hint = ("Type a remark for the builder, and press Enter.", "dim")
    return Text.assemble(("   > ", "cyan"), printable(typed) or hint)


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
    if lacks_the_change(entry.event):
        return False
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


def _ask(
    project: Project,
    request: ApprovalRequested,
    still_open: Callable[[], bool],
    takes_remarks: bool,
) -> Decision | None:
    """The user's decision, or None if it was made elsewhere or the run ended first."""
    err.print()
    _show(project, request)
    # What was typed before the question was shown is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    question, amend = QUESTIONS[request.subject]
    choices = "[y]es, [n]o, [a]mend"
    if request.subject == "landing":
        amend = amend if takes_remarks else ""
        choices = "[y]es, [n]o, [s]end back with a remark" if amend else "[y]es, [n]o"
    while (answer := _read(f"{question} {choices}:", still_open)) is not None:
        if answer.lower() in ("y", "yes"):
            return Decision("approve")
        if answer.lower() in ("n", "no"):
            return Decision("reject")
        if amend and answer.lower() in _AMENDS and (text := _read(amend, still_open)):
            return Decision("amend", text)
    return None


def _show(project: Project, request: ApprovalRequested) -> None:
    match request:
        case ApprovalRequested(contract=ProposedPlan() as plan):
            _show_plan(plan)
        case ApprovalRequested(command=str(command), worker=worker, reason=reason):
            err.print(f"{one_line(worker or '')} wants to run:", style="bold")
            err.print(f"  {printable(command)}", style="cyan")
            err.print(printable(reason or ""), style="dim")
        case ApprovalRequested(candidate=int(seq), caveat=caveat):
            show_changes(project.store, changes_of(project.ledger, project.ledger.event(seq)))
            facts = Table.grid(padding=(0, 2))
            facts.add_column(style="dim", no_wrap=True)
            facts.add_column(overflow="fold")
            candidate = Candidate.of(project.ledger.event(seq), project.ledger)
            for label, text in landing_facts(request, candidate):
                facts.add_row(label, Text(text))
            err.print(facts)
            err.print(caveat or "The check passes.", style="yellow" if caveat else "green")
            for warning in request.warnings or ():
                err.print(printable(warning), style="yellow")


def _show_plan(plan: ProposedPlan) -> None:
    err.print("The plan", style="bold")
    for package in plan.packages:
        lists = ("in", package.files), ("after", package.after)
        notes = [f"{label} {', '.join(names)}" for label, names in lists if names]
        _item(f"{package.id}: {package.task}", "; ".join(notes), package.check)
    if plan.criteria:
        err.print("Done when", style="bold")
    owners = {package.check: package.id for package in plan.packages if package.check}
    for criterion in plan.criteria:
        if owner := owners.get(criterion.command or ""):
            _item(criterion.text, f"the check of {owner}", None)
        else:
            _item(criterion.text, "", criterion.command)


def _item(text: str, note: str, command: str | None) -> None:
    err.print(Text.assemble(f"  • {one_line(text)}  ", (one_line(note), "dim")))
    if command:
        err.print(Text(f"    $ {one_line(command)}", "dim"))


def _read(prompt: str, still_open: Callable[[], bool]) -> str | None:
    err.print(f"{prompt} ", style="bold", end="")
    while still_open():
        if select([sys.stdin], [], [], _POLL_SECONDS)[0]:
            if line := sys.stdin.readline():
                return line.strip()
            raise KeyboardInterrupt
    err.print()
    return None
