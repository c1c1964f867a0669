"""`korg log`."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from korg.cli.context import reading
from korg.cli.output import err, out
from korg.cli.render.tree import show_lines, show_tree
from korg.errors import KorgError
from korg.history.entries import Entry
from korg.history.listing import Query, list_entries, list_foreign, session_named
from korg.ledger.events import Event
from korg.ledger.reading import read_events

SHOWN_ON_A_TERMINAL = 50


def command(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE",
            help="A journal, receipt or certificate. Default: the project's ledger.",
        ),
    ] = None,
    abandoned: Annotated[bool, typer.Option("--all", help="Also what a rewind abandoned.")] = False,
    session: Annotated[
        str | None, typer.Option(metavar="NAME", help="One session; a unique prefix is enough.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="One agent, such as korg:exec.")
    ] = None,
    tool: Annotated[
        str | None, typer.Option(metavar="NAME", help="One tool, such as exec.")
    ] = None,
    path: Annotated[
        str | None,
        typer.Option(
            "--path", metavar="PATH", help="Steps that named or changed a file or folder."
        ),
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only failures and gaps.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit",
            "-n",
            metavar="N",
            min=1,
            max=10**9,
            help=f"Only the latest N. Default: {SHOWN_ON_A_TERMINAL} on a terminal, else all.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the stored events, one a line.")
    ] = False,
) -> None:
    """List what happened, oldest first."""
    capped = limit is None and out.is_terminal and not as_json
    # One more than is shown tells whether there is more.
    limit = SHOWN_ON_A_TERMINAL + 1 if capped else limit
    query = Query(None, agent, tool, path, failed, abandoned, limit, folded=not as_json)
    if file:
        if session:
            sessions = (event.session for event in _events(file))
            query = replace(query, session=session_named(session, sessions))
        _show(list_foreign(_events(file), query), as_json, capped)
        return
    with reading() as project:
        if session:
            query = replace(query, session=session_named(session, project.ledger.sessions(session)))
        if path:
            query = replace(query, path=_in_project(path, project.root))
        _show(list_entries(project, query), as_json, capped)


def _events(file: Path) -> Iterator[Event]:
    return map(Event, read_events(file))


def _in_project(path: str, root: Path) -> str:
    """A path counts from the current folder, or from the root if that is outside the project."""
    here = Path.cwd()
    full = Path(os.path.normpath((here if here.is_relative_to(root) else root) / path))
    if not full.is_relative_to(root):
        raise KorgError(f"{path} is outside the project {root}.", "Name a path inside it.")
    return str(full.relative_to(root))


def _show(entries: Iterator[Entry], as_json: bool, capped: bool) -> None:
    if as_json:
        for entry in entries:
            print(json.dumps(entry.event.envelope, separators=(",", ":")))
    elif not out.is_terminal:
        show_lines(entries)
    elif not (listed := list(entries)):
        err.print("No event matches.")
    elif capped and len(listed) > SHOWN_ON_A_TERMINAL:
        show_tree(listed[1:])
        out.print(f"These are the latest {SHOWN_ON_A_TERMINAL}; -n N shows more.", style="dim")
    else:
        show_tree(listed)
