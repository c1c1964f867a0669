"""Who wrote each line of a file."""

from korg.board.files import explaining, stored_path
from korg.board.shapes.contents import Blame, BlameLine
from korg.history.authorship.blaming import BlamedLine, blame
from korg.history.authorship.credits import NOBODY
from korg.history.project.projects import Project
from korg.history.read.describe import short_agent
from korg.text import one_line, printable

LINES_SHOWN = 2000
LINE_CHARACTERS = 500
PROMPT_CHARACTERS = 300


def blame_of(project: Project, seq: int, path: str) -> Blame:
    with explaining(project, seq):
        lines = blame(project, stored_path(project, seq, path), seq)
    shown = [_line(line) for line in lines[:LINES_SHOWN]]
    return Blame(seq, one_line(path), shown, len(lines) - len(shown))


def _line(line: BlamedLine) -> BlameLine:
    text = printable(line.text[:LINE_CHARACTERS]) + "…" * (len(line.text) > LINE_CHARACTERS)
    by_agent = line.origin == "step"
    who = short_agent(line.agent or "korg") if by_agent else line.origin
    cause = one_line(line.prompt or line.action or "", PROMPT_CHARACTERS)
    why = cause if by_agent else f"{NOBODY[line.origin].capitalize()}."
    if line.ledger:
        # Its seq would lead to an unrelated event of this ledger.
        why = f"Event {line.seq} in the history of a fork or of its parent. {why}"
    return BlameLine(line.line, text, None if line.ledger else line.seq, who, by_agent, why)
