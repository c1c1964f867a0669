"""`korg blame`."""

from typing import Annotated

import typer

from korg.cli.context import reading
from korg.cli.options import AsJson
from korg.cli.output import emit_json, err
from korg.cli.paths import in_project
from korg.cli.render.blame import show_blame
from korg.history.blame import blame
from korg.history.checkpoints import seq_named


def command(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A text file of the project.")],
    seq: Annotated[
        str | None,
        typer.Option(metavar="N", help="As it was after this event or checkpoint. Default: now."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the step, agent and prompt that wrote each line of a file."""
    with reading() as project:
        at = None if seq is None else seq_named(project, seq)
        lines = blame(project, in_project(file, project.root), at)
        if as_json:
            emit_json([{"line": line.line, "seq": line.seq} | vars(line) for line in lines])
        elif lines:
            show_blame(lines)
        else:
            err.print("The file is empty.")
