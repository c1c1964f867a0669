"""`korg blame`."""

import re

from korg.cli.context import reading
from korg.cli.options import AsJson, argument, option
from korg.cli.output import emit_json, err
from korg.cli.paths import in_project
from korg.cli.render.blame import show_blame
from korg.errors import KorgError
from korg.history.authorship import blame
from korg.history.record import folders_holding
from korg.history.restore import seq_named
from korg.text import count


def command(
    file: str = argument("FILE", "A text file of the project.", required=True),
    seq: str | None = option("N", "As it was after this event or checkpoint. Default: now."),
    span: str | None = option("N[,M]", "Only line N, or lines N to M.", "--lines", "-L"),
    as_json: AsJson = False,
) -> None:
    """Show the step, agent and prompt that wrote each line of a file."""
    with reading() as project:
        at = None if seq is None else seq_named(project, seq)
        full = str(project.root / in_project(file, project.root, or_outside=True))
        (folder,) = folders_holding(project, [full])
        lines = blame(folder, in_project(file if folder is project else full, folder.root), at)
        if span is not None:
            lines = lines[_within(span, len(lines))]
        if as_json:
            emit_json([{"line": line.line, "seq": line.seq} | vars(line) for line in lines])
        elif lines:
            show_blame(lines)
        else:
            err.print("The file is empty.")


def _within(span: str, length: int) -> slice:
    found = re.fullmatch(r"([0-9]{1,9})(?:[,:-]([0-9]{1,9}))?", span)
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 1 <= first <= min(last, length):
        raise KorgError(
            f"`{span}` names no line of the file, which has {count(length, 'line')}.",
            "Give a line or a range, such as -L 7 or -L 7,20.",
        )
    return slice(first - 1, last)
