"""`korg demo`."""

from pathlib import Path

from korg.cli.options import GLOBAL
from korg.cli.output import Exit, out
from korg.cli.tree import load_command
from korg.errors import Refusal

_NEXT = (
    ("korg setup", "record your coding agent"),
    ('korg --goal "Fix the failing test"', "no model needed for a small slip"),
    ("korg exec -- CMD", "record any command"),
    ("korg", "see the latest prompts, and what to do next"),
)
_BY_HAND = "# Checked by hand.\n"


def command() -> None:
    """See a prompt go wrong, its undo, and a caught forgery.

    It all really happens, in a scratch folder with a store of its own, and needs no model.
    """
    from korg.runtime.demo import PRIVATE, SOURCE, demo_agent

    # The commands below must act on the scratch folder, whatever was named.
    GLOBAL.repo = None
    out.print("The agent's choices are scripted. Each edit, test and undo is real.", style="dim")
    with demo_agent() as agent:
        source, private = Path(SOURCE), Path(PRIVATE)
        agent.fix()
        tidy = agent.tidy()
        _expect(not private.exists(), f"{PRIVATE} should be gone")
        _heading("1. An agent gets two prompts, and the second goes wrong")
        _korg("log")
        _korg("show", str(tidy.seq))

        _heading(f"2. You add a line to {SOURCE} by hand, then take the prompt back")
        source.write_text(_BY_HAND + source.read_text())
        _korg("undo", "--yes")
        _expect(private.exists() and _BY_HAND in source.read_text(), "no work should be lost")
        _expect(agent.tests_pass(), "the tests should pass again")
        out.print(f"{PRIVATE} is back and the tests pass. The first fix and your line stay.")
        _korg("prompts")

        _heading("3. Check the record, change one byte of it, and check again")
        _korg("verify")
        ledger = agent.recorder.ledger.path
        ledger.write_bytes(ledger.read_bytes().replace(b"a + b", b"a / b", 1))
        _korg("verify", code=1)
    _heading("Next, in a project of your own")
    for line, purpose in _NEXT:
        out.show((f"  {line:<37}", "cyan"), (purpose, "dim"))


def _korg(name: str, *words: str, code: int = 0) -> None:
    """Shows a command, and runs it as the user would."""
    out.show(("$ ", "dim"), (" ".join(("korg", name, *words)), "bold cyan"))
    try:
        ended = load_command(name).main(list(words), f"korg {name}", standalone_mode=False)
    except Exit as end:
        ended = end.code
    _expect((ended or 0) == code, f"{name} should exit with {code}")


def _heading(text: str) -> None:
    out.print(f"\n{text}", style="bold")


def _expect(holds: bool, what: str) -> None:
    if not holds:
        raise Refusal(f"The demo went wrong: {what}.", "Please report this, with the output above.")
