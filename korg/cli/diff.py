"""`korg diff`."""

from typing import Annotated

import typer

from korg.cli.context import reading, settings_for
from korg.cli.options import AsJson
from korg.cli.output import emit_json, err, out
from korg.cli.render.patches import changes_json, show_changes, show_stat, write_patch
from korg.cli.render.progress import SnapshotProgress
from korg.history.comparing import changes_between, state_after
from korg.history.projects import Project
from korg.history.recorder import project_folder
from korg.text import count
from korg.workspace.snapshot import Snapshot


def command(
    a: Annotated[int, typer.Argument(metavar="A", help="From just after this step.")],
    b: Annotated[
        int | None,
        typer.Argument(metavar="B", help="To just after this one. Default: the folder now."),
    ] = None,
    stat: Annotated[bool, typer.Option("--stat", help="Only paths and line counts.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare the files at two steps, or at one step and now.

    In a pipe it writes a patch that `git apply` accepts.
    """
    with reading() as project:
        before = state_after(project, a)
        after = _present(project) if b is None else state_after(project, b)
        store, changes = project.store, changes_between(project, before, after)
        if as_json:
            found = changes_json(store, changes, patches=not stat)
            emit_json({"from": a, "to": b, "paths": [c.path for c in changes], "changes": found})
        elif not changes:
            err.print("No file differs.")
        elif stat:
            show_stat(store, changes)
        elif out.is_terminal:
            span = f"from {a} to {'now' if b is None else b}"
            out.print(f"{count(len(changes), 'file')} changed {span}", style="dim")
            show_changes(store, changes)
        else:
            write_patch(store, changes)


def _present(project: Project) -> Snapshot:
    folder = project_folder(project, settings_for(project.root).snapshot)
    with SnapshotProgress() as progress, project.lock.held():
        return folder.snapshot(progress)
