"""Puts a run's questions to the person at the terminal."""

import sys
import termios
from collections.abc import Callable
from select import select

from rich.text import Text

from korg.cli.output import err
from korg.cli.render.patches import show_changes
from korg.history.control import QUESTIONS, Decision
from korg.history.events import ApprovalRequested, ProposedPlan
from korg.history.project import Project
from korg.history.read import changes_of
from korg.text import one_line, printable

_POLL_SECONDS = 0.2


def ask(
    project: Project, request: ApprovalRequested, still_open: Callable[[], bool]
) -> Decision | None:
    """The user's decision, or None if it was made elsewhere or the run ended first."""
    err.print()
    _show(project, request)
    # What was typed before the question was shown is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    question, amend = QUESTIONS[request.subject]
    choices = "[y]es, [n]o, [a]mend" if amend else "[y]es, [n]o"
    while (answer := _read(f"{question} {choices}:", still_open)) is not None:
        if answer.lower() in ("y", "yes"):
            return Decision("approve")
        if answer.lower() in ("n", "no"):
            return Decision("reject")
        if amend and answer.lower() in ("a", "amend") and (text := _read(amend, still_open)):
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
