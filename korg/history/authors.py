"""Who changed which path of the project's folder."""

from collections.abc import Container
from dataclasses import dataclass

from korg.history.projects import Project
from korg.history.states import changes_of, state_at
from korg.history.timeline import Timeline
from korg.ledger.events import REWIND, Event
from korg.workspace.diff import changes
from korg.workspace.snapshot import Snapshot


@dataclass(frozen=True)
class Author:
    """`agent` is None for an edit outside any step, and `seq` for one not recorded yet."""

    agent: str | None
    session: str | None
    seq: int | None
    # Another step ran in the folder at the same time, so the edit may be that one's.
    shared: bool = False


def author_of(event: Event) -> Author:
    agent = event.body["rewound_by"] if event.type == REWIND else event.agent
    return Author(agent, event.session if agent else None, event.seq, "shared_with" in event.body)


def authors_since(
    project: Project, seq: int, present: Snapshot, paths: Container[str]
) -> dict[str, list[Author]]:
    """For each of `paths`, oldest first, along the live timeline and up to the present."""
    ledger = project.ledger
    authors: dict[str, list[Author]] = {}
    for event in Timeline(ledger).find(after=seq, snapshot_of=ledger.id):
        for change in changes_of(ledger, event):
            if change.path in paths:
                authors.setdefault(change.path, []).append(author_of(event))
    for change in changes(project.store, state_at(ledger, ledger.id).tree, present.tree):
        if change.path in paths:
            authors.setdefault(change.path, []).append(Author(None, None, None))
    return authors
