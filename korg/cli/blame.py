"""`korg blame`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from korg.cli.context import reading
from korg.cli.options import AsJson
from korg.cli.output import emit_json, err
from korg.cli.render.blame import show_blame
from korg.errors import KorgError
from korg.history.blame import blame
from korg.history.checkpoints import seq_named
from korg.history.projects import current_folder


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
        lines = blame(project, _in_project(file, project.root), at)
        if as_json:
            emit_json([{"line": line.line, "seq": line.seq} | vars(line) for line in lines])
        elif lines:
            show_blame(lines)
        else:
            err.print("The file is empty.")


def _in_project(path: str, root: Path) -> str:
    """A path counts from the current folder, or from the root if that is outside the project."""
    here = current_folder()
    full = Path(os.path.normpath((here if here.is_relative_to(root) else root) / path))
    if not full.is_relative_to(root):
        full = full.parent.resolve() / full.name
    if not full.is_relative_to(root):
        raise KorgError(f"{path} is outside the project {root}.", "Name a path inside it.")
    return str(full.relative_to(root))
