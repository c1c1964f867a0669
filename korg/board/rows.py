"""The rows of the ledger stream, a page at a time, and the details of one row."""

import time
from collections.abc import Container, Iterable, Iterator
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from korg.board.files import patches_by
from korg.board.shapes.ledger import Detail, Filter, Page, PathStatus, Row
from korg.errors import KorgError
from korg.history.events import AgentToolCall, Candidate
from korg.history.project import Project
from korg.history.read import (
    Entry,
    Places,
    Query,
    Timeline,
    causal_rows,
    close_of,
    describe,
    details_of,
    entry_of,
    is_korgs_own,
    loss_mark,
    newest_entries,
    pretty,
    short_agent,
    undone_steps,
)
from korg.history.restore import list_checkpoints
from korg.history.sessions import opens_prompt
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.text import one_line, some

CHANGES_SHOWN = 8
SEARCH_SECONDS = 0.25


def page(project: Project, wanted: Filter, before: int | None, limit: int) -> Page:
    through = MAX_SAFE_INTEGER if before is None else before - 1
    query = Query(session=wanted.session, abandoned=wanted.abandoned, through=through)
    searching = bool(wanted.text or wanted.failed or wanted.changes)
    deadline = time.monotonic() + SEARCH_SECONDS
    found: list[Entry] = []
    older = reached = None
    for entry in newest_entries(project, query):
        if reached and (len(found) >= limit or (searching and time.monotonic() > deadline)):
            older = reached
            break
        reached = entry.seq
        if _matches(entry, wanted):
            found.append(entry)
    # Most causes are on the page; the ledger is asked for the others.
    near = {(entry.start or entry.event).seq: entry.seq for entry in found}
    near |= {entry.seq: entry.seq for entry in found}
    timeline = None if wanted.abandoned else Timeline(project.ledger)
    far = cache(partial(_row_holding, project, timeline))
    places, undone = Places(project), undone_steps(project.ledger, min(near, default=through))
    rows = [
        _row_of(
            entry,
            places,
            undone,
            entry.parent and (near.get(entry.parent) or far(entry.parent)),
            lines,
        )
        for lines, entry, _ in _side_by_side(reversed(found))
    ]
    return Page(_with_checkpoints(project, rows), older)


def _side_by_side(entries: Iterable[Entry]) -> Iterator[tuple[str, Entry, Entry | None]]:
    """The causal tree, begun anew at each prompt, whose cause is the turn before it."""
    tree: list[Entry] = []
    for entry in entries:
        if opens_prompt(entry):
            yield from causal_rows(tree)
            tree = []
        tree.append(entry)
    yield from causal_rows(tree)


def step_rows(project: Project, ends: Iterable[int]) -> list[Row]:
    """The rows of these steps, oldest first, with those that a rewind abandoned."""
    ledger, timeline, places = project.ledger, Timeline(project.ledger), Places(project)
    entries = [
        entry_of(project, ledger.event(seq), abandoned=not timeline.is_live(seq)) for seq in ends
    ]
    undone = undone_steps(ledger, entries[0].seq) if entries else {}
    return [_row_of(entry, places, undone, entry.parent) for entry in entries]


def _row_holding(project: Project, timeline: Timeline | None, seq: int) -> int:
    """The row of a start is that of its close, unless `timeline` has abandoned the close."""
    close = close_of(project.ledger, project.ledger.event(seq))
    return close.seq if close and (timeline is None or timeline.is_live(close.seq)) else seq


def _row_of(
    entry: Entry, places: Places, undone: Container[int], parent: int | None, lines: str = ""
) -> Row:
    event, described, changes = entry.event, describe(entry), entry.all_changes
    in_the_folder = not (event.speculative or event.imported or event.type == Candidate.TYPE)
    is_undone, place = entry.seq in undone, places.of(event)
    return Row(
        seq=entry.seq,
        parent=parent,
        lines=lines,
        time=one_line(event.timestamp or "", 40),
        session=one_line(event.session),
        agent=short_agent(entry.agent or ""),
        persona="" if is_korgs_own(entry) else one_line(event.tag("persona") or "", 24),
        type=one_line(event.type, 40),
        tool=one_line(entry.tool or "", 80),
        action=described.action,
        detail=described.detail,
        trouble=described.trouble,
        failed=entry.failed,
        changes=[
            PathStatus(one_line(change.path), one_line(change.status))
            for change in changes[:CHANGES_SHOWN]
        ],
        abandoned=entry.abandoned,
        speculative=event.speculative,
        changed=len(changes),
        place=str(place),
        place_label=place.label(),
        lost=loss_mark(entry),
        private=some([change.path for change in entry.private_changes], CHANGES_SHOWN),
        started=entry.start.seq if entry.start else None,
        worker=one_line(event.tag("worker") or "", 80),
        undone=is_undone,
        undoable=bool(changes or entry.lost_git)
        and in_the_folder
        and not (is_undone or entry.abandoned),
        rewindable=in_the_folder,
    )


def _with_checkpoints(project: Project, rows: list[Row]) -> list[Row]:
    at = {row.started: i for i, row in enumerate(rows)} | {row.seq: i for i, row in enumerate(rows)}
    for checkpoint in list_checkpoints(project):
        if (i := at.get(checkpoint.target_seq_id)) is not None:
            names = [*rows[i].checkpoints, one_line(checkpoint.name)]
            rows[i] = replace(rows[i], checkpoints=names)
    return rows


def _matches(entry: Entry, wanted: Filter) -> bool:
    if wanted.failed and not entry.failed:
        return False
    if wanted.changes and not (entry.all_changes or entry.lost or entry.lost_git):
        return False
    sought = wanted.text.casefold()
    return not sought or any(sought in text.casefold() for text in _texts(entry))


def _texts(entry: Entry) -> Iterator[str]:
    yield str(describe(entry))
    yield entry.agent or ""
    yield from (change.path for change in entry.all_changes)
    yield from entry.lost
    if call := entry.call:
        yield from _leaves([call.args, call.read_as(AgentToolCall).result])


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)


def detail(project: Project, seq: int) -> Detail:
    """One event in full. A step's start stands for its end."""
    ledger, timeline = project.ledger, Timeline(project.ledger)
    named = ledger.event(seq)
    event = close_of(ledger, named) or named
    entry = entry_of(project, event, abandoned=not timeline.is_live(event.seq))
    details = details_of(entry)
    try:
        (patches, more), note = patches_by(project, entry), ""
    except KorgError as error:
        patches, more, note = [], 0, one_line(f"The diff cannot be shown. {error.message}")
    live = None if entry.abandoned else timeline
    cause = entry.parent and _row_holding(project, live, entry.parent)
    return Detail(
        _row_of(entry, Places(project), undone_steps(ledger, event.seq), cause),
        pretty(details.args if entry.tool else details.fields),
        pretty(details.result),
        [one_line(name) for name in details.redacted],
        event.hash,
        details.duration_ms,
        patches,
        more,
        note,
    )
