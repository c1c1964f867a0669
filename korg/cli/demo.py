"""`korg demo`."""

from typing import TYPE_CHECKING

from rich.text import Text

from korg.cli.output import out
from korg.cli.render.tree import show_log
from korg.cli.render.verdict import show_verdict
from korg.errors import Refusal
from korg.history.events import Actor, AgentToolCall, CheckResult
from korg.history.proof import verify_project
from korg.history.read import changes_of
from korg.history.restore import Rewind, apply, target_before
from korg.ledger.events import Event
from korg.text import printable
from korg.workspace.trees import patch

if TYPE_CHECKING:
    from korg.runtime.demo import DemoAgent

_NEXT = (
    ("korg setup", "record your coding agent"),
    ('korg --goal "Fix the failing test"', "no model needed for a small slip"),
    ("korg --goal TASK --provider ollama --model NAME", "with a local model"),
    ("korg exec -- CMD", "record any command"),
    ("korg log; korg rewind; korg verify", "see it, undo it, check it"),
)


def command() -> None:
    """See a wrong fix, a rewind, the right fix and a caught forgery.

    It all really happens, in a scratch folder with a store of its own, and needs no model.
    """
    from korg.runtime.demo import SOURCE, TASK, demo_agent

    out.print(
        "The agent's choices are scripted. Each edit, test, rewind and hash is real.", style="dim"
    )
    with demo_agent() as agent:
        _heading(f"1. Prompt: {TASK}")
        agent.use("read_file", {"path": SOURCE})
        out.print(f"The agent reads {SOURCE}, and makes a wrong edit:")
        wrong = _edit_and_test(agent, "a * b", "failed")

        _heading("2. Every step is in the ledger")
        show_log(agent.recorder.project)

        _heading(f"3. korg rewind --before {wrong.seq}")
        rewind = Rewind(target_before(agent.recorder.ledger, wrong.seq))
        event, _ = apply(agent.recorder, rewind, Actor.CLI)
        _show_edit(agent, event)
        out.print(f"The file is back. Nothing was erased: the rewind is event {event.seq}.")

        _heading("4. The right edit")
        right = _edit_and_test(agent, "a + b", "passed")
        _forgery(agent, right)
    _heading("Next, in a project of your own")
    for line, purpose in _NEXT:
        out.print(Text.assemble((f"  {line:<49}", "cyan"), (purpose, "dim")))


def _forgery(agent: "DemoAgent", edit: Event) -> None:

    project = agent.recorder.project
    _heading("5. korg verify")
    verdict = verify_project(project)
    show_verdict(verdict)
    _expect(verdict.valid, "the ledger should verify")

    _heading(f'6. Change one byte of event {edit.seq}, "a + b" to "a / b", and verify again')
    lines = project.ledger.path.read_bytes().splitlines(keepends=True)
    lines[edit.seq - 1] = lines[edit.seq - 1].replace(b"a + b", b"a / b", 1)
    project.ledger.path.write_bytes(b"".join(lines))
    verdict = verify_project(project)
    show_verdict(verdict)
    _expect(not verdict.valid, "the changed byte should be caught")


def _show_edit(agent: "DemoAgent", event: Event) -> None:

    project = agent.recorder.project
    changes = changes_of(project.ledger, event)
    _expect(bool(changes), "a file should have changed")
    for line in patch(project.store, changes[0]).text.split("\n"):
        if line.startswith(("+ ", "- ")):
            out.print(f"  {line}", style="green" if line[0] == "+" else "red")


def _edit_and_test(agent: "DemoAgent", expression: str, expected: str) -> Event:
    edit = agent.replace_subtraction(expression)
    _show_edit(agent, edit)
    event = agent.use("check", {})
    result = AgentToolCall.of(event, agent.recorder.ledger).result_as(CheckResult)
    out.print(f"$ {result.command}", style="dim")
    for line in result.output.split("\n"):
        if line.startswith(("AssertionError", "FAILED", "OK")):
            out.print(f"  {printable(line)}", style="green" if event.success else "red")
    _expect(result.check == expected, f"the tests should have {expected}")
    return edit


def _heading(text: str) -> None:
    out.print(f"\n{text}", style="bold")


def _expect(holds: bool, what: str) -> None:
    if not holds:
        raise Refusal(f"The demo went wrong: {what}.", "Please report this, with the output above.")
