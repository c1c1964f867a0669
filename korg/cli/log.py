"""`korg log`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from korg.cli.context import reading
from korg.cli.output import err, out
from korg.cli.paths import in_project
from korg.cli.render.tree import show_lines, show_tree
from korg.errors import KorgError
from korg.history.read import Entry, Query, list_entries, list_foreign, session_named
from korg.ledger.events import Event
from korg.ledger.reading import open_contents
from korg.text import count, one_line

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
        _show_file(file, session, query, as_json, capped)
        return
    with reading() as project:
        if session:
            query = replace(query, session=session_named(session, project.ledger.sessions(session)))
        if path:
            query = replace(query, path=in_project(path, project.root))
        _show(list_entries(project, query), as_json, capped)


class _Readable:
    """The events of a file, past the lines that cannot be read."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self.skipped = 0
        self.first_flaw = ""

    def __iter__(self) -> Iterator[Event]:
        with open_contents(self._file) as contents:
            for place, event, flaw in contents.entries:
                if flaw:
                    self.skipped += 1
                    self.first_flaw = self.first_flaw or f"{place}: {flaw}"
                else:
                    yield Event(event)


def _show_file(file: Path, session: str | None, query: Query, as_json: bool, capped: bool) -> None:
    if session:
        sessions = (event.session for event in _Readable(file))
        query = replace(query, session=session_named(session, sessions))
    events = _Readable(file)
    _show(list_foreign(events, query), as_json, capped)
    if events.skipped:
        raise KorgError(
            f"The list leaves out {count(events.skipped, 'event')} of {one_line(str(file))} "
            f"that cannot be read, first at {events.first_flaw}.",
            "`korg verify FILE` names each problem.",
        )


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
