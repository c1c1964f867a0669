"""A contract as text, for the swarm's pane and for the question about it."""

from collections.abc import Iterator

from textual.content import Content

from korg.board.shapes.swarm import Contract
from korg.tui.words import BLANK, MUTED, hanging, heading, mark, muted

_MET = {True: "passed", False: "failed", None: "none"}
_INDENT = Content("  ")


def plan_lines(contract: Contract, width: int, *, whole: bool) -> Iterator[Content]:
    """`whole` adds each file and command, which whoever approves the plan must see."""
    yield heading("Plan", contract.state.replace("_", " "))
    for package in contract.packages:
        text = Content.assemble((package.id, "bold"), " ", package.task)
        yield hanging(mark(package.state), text, width)
        if whole:
            yield from _notes(package.files, package.after, package.check, width)
    if contract.criteria:
        yield BLANK
        yield heading("Done when")
    for criterion in contract.criteria:
        yield hanging(mark(_MET[criterion.met]), Content(criterion.text), width)
        if whole and criterion.command:
            yield _command(criterion.command, width)
    if whole and contract.feedback:
        yield BLANK
        yield heading("Feedback", "" if contract.state == "amended" else "a model's opinion")
        yield hanging(_INDENT, Content(contract.feedback), width)


def _notes(files: list[str], after: list[str], check: str, width: int) -> Iterator[Content]:
    for label, names in (("in", files), ("after", after)):
        if names:
            yield hanging(_INDENT, muted(f"{label} {', '.join(names)}"), width)
    if check:
        yield _command(check, width)


def _command(command: str, width: int) -> Content:
    return hanging(Content.styled("  $ ", MUTED), Content.styled(command, "$text-secondary"), width)
