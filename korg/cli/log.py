"""`korg log`."""

import json
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from korg.cli.context import reading
from korg.cli.options import argument, flag, option
from korg.cli.output import err, out
from korg.cli.paths import in_project
from korg.cli.render.tree import Row, show_lines, show_tree
from korg.errors import KorgError
from korg.history.project import Project
from korg.history.read import (
    Entry,
    Places,
    Query,
    is_bookkeeping,
    list_entries,
    list_foreign,
    newest_entries,
    session_named,
)
from korg.ledger.events import Event
from korg.ledger.texts import Texts, carried, opened
from korg.text import count, one_line

SHOWN_ON_A_TERMINAL = 50
_MORE = f"These are the latest {SHOWN_ON_A_TERMINAL}; -n N shows more."


def command(
    file: Path | None = argument(
        "FILE", "A journal, receipt or certificate. Default: the project's ledger."
    ),
    abandoned: bool = flag("--all", "Also model turns, bookkeeping and what a rewind abandoned."),
    session: str | None = option("NAME", "One session, by the start of its name or of its id."),
    agent: str | None = option("NAME", "One agent, such as korg:exec."),
    tool: str | None = option("NAME", "One tool, such as exec."),
    path: str | None = option("PATH", "Steps that named or changed a file or folder."),
    failed: bool = flag("--failed", "Only failures and gaps."),
    limit: int | None = option(
        "N",
        f"Only the latest N. Default: {SHOWN_ON_A_TERMINAL} on a terminal, else all.",
        "--limit",
        "-n",
        min=1,
        max=10**9,
    ),
    as_json: bool = flag("--json", "Print the events with their texts, one a line."),
) -> None:
    """List what happened, oldest first.

    A terminal shows each prompt with its steps, and folds model turns and bookkeeping away.
    """
    capped = limit is None and out.is_terminal and not as_json
    # One more than is shown tells whether there is more.
    limit = SHOWN_ON_A_TERMINAL + 1 if capped else limit
    query = Query(None, agent, tool, path, failed, abandoned, limit, folded=not as_json)
    if file:
        _show_file(file, session, query, as_json, capped)
        return
    with reading() as project:
        if session:
            query = replace(query, session=session_named(session, project.ledger.sessions()))
        if path:
            query = replace(query, path=in_project(path, project.root))
        if out.is_terminal and not as_json:
            _show_prompts(project, query, capped)
        else:
            _show(list_entries(project, query), as_json, capped, Places(project))


def _show_prompts(project: Project, query: Query, capped: bool) -> None:
    from korg.cli.render.groups import prompt_rows

    # Whoever names a tool or an agent asks for all that it did.
    folds = not (query.abandoned or query.tool or query.agent or query.failed)
    shown = SHOWN_ON_A_TERMINAL if capped else query.limit
    listed: list[Entry] = []
    folded, cut = 0, False
    for entry in newest_entries(project, query):
        if folds and is_bookkeeping(entry):
            folded += 1
        elif cut := len(listed) == shown:
            break
        else:
            listed.append(entry)
    if listed:
        rows = prompt_rows(project, listed[::-1], by_cause=query.abandoned, cut=cut)
        show_tree(list(rows), Places(project))
    elif not folded:
        err.print("No event matches.")
    if capped and cut:
        out.print(_MORE, style="dim")
    if folded:
        out.print("Model turns and bookkeeping are folded away; --all shows them.", style="dim")


def _show_file(file: Path, session: str | None, query: Query, as_json: bool, capped: bool) -> None:
    from korg.ledger.reading import open_contents

    skipped, first_flaw = 0, ""

    def readable() -> Iterator[Event]:
        nonlocal skipped, first_flaw
        skipped = 0
        with open_contents(file) as contents:
            held, beside = carried(contents.envelope), Texts(file)
            for place, event, flaw in contents.entries:
                if flaw:
                    skipped, first_flaw = skipped + 1, first_flaw or f"{place}: {flaw}"
                else:
                    yield opened(event, held or beside.of(event))

    if session:
        sessions = (event.session for event in readable())
        query = replace(query, session=session_named(session, sessions))
    _show(list_foreign(readable(), query), as_json, capped)
    if skipped:
        raise KorgError(
            f"The list leaves out {count(skipped, 'event')} of {one_line(str(file))} "
            f"that cannot be read, first at {first_flaw}.",
            "`korg verify FILE` names each problem.",
        )


def _show(
    entries: Iterator[Entry], as_json: bool, capped: bool, places: Places | None = None
) -> None:
    if as_json:
        for entry in entries:
            place = places.of(entry.event).fields() if places else {}
            print(json.dumps(entry.event.shown | place, separators=(",", ":")))
    elif not out.is_terminal:
        show_lines(entries, places)
    elif not (listed := list(entries)):
        err.print("No event matches.")
    else:
        from korg.history.read import causal_rows

        cut = capped and len(listed) > SHOWN_ON_A_TERMINAL
        show_tree([Row(*row) for row in causal_rows(listed[cut:])])
        if cut:
            out.print(_MORE, style="dim")
