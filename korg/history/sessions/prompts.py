"""Recent turns: each prompt or `korg exec`, with what it changed in the project's folder."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from korg.history.project.projects import Project
from korg.history.read.entries import Entry
from korg.history.read.listing import Query, newest_entries
from korg.history.read.timeline import Timeline
from korg.history.record.executing import AGENT, TOOL
from korg.ledger.events import PROMPT, Event


@dataclass(frozen=True)
class Prompt:
    entry: Entry
    # The status and path of each file that it left different.
    changes: list[tuple[str, str]]


def recent_turns(project: Project, limit: int) -> list[Prompt]:
    """On the live timeline, oldest first."""
    prompts = (e for e in newest_entries(project, Query(tool=PROMPT)) if _opens_turn(e.event))
    # An imported prompt has no snapshot to go back to.
    prompts = (entry for entry in prompts if not entry.event.imported)
    commands = newest_entries(project, Query(agent=AGENT, tool=TOOL))
    latest = islice(heapq.merge(prompts, commands, key=lambda e: e.seq, reverse=True), limit)
    return [Prompt(entry, _net_changes(_steps(project, entry))) for entry in latest][::-1]


def _opens_turn(event: Event) -> bool:
    """A prompt to a sub-agent is part of its parent's turn."""
    by_user = event.parent is None or str(event.agent).startswith("human:")
    return event.tool == PROMPT and by_user and not event.speculative


def _steps(project: Project, first: Entry) -> Iterator[Entry]:
    ledger = project.ledger
    yield first
    later = Timeline(ledger).find(after=first.seq, session=first.event.session)
    for event in takewhile(lambda event: not _opens_turn(event), later):
        if event.branch == ledger.id and event.snapshot:
            yield Entry(event, ledger=ledger)


def _net_changes(steps: Iterator[Entry]) -> list[tuple[str, str]]:
    before: dict[str, tuple[str | None, str | None]] = {}
    after: dict[str, tuple[str | None, str | None]] = {}
    for change in (change for step in steps for change in step.changes()):
        before.setdefault(change["path"], (change["before"], change["before_mode"]))
        after[change["path"]] = change["after"], change["after_mode"]
    return [
        ("added" if old[0] is None else "deleted" if after[path][0] is None else "modified", path)
        for path, old in sorted(before.items())
        if old != after[path]
    ]
