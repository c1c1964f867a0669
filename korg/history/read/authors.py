"""Who changed which path of the project's folder."""

from collections.abc import Container
from dataclasses import dataclass

from korg.history.project.projects import Project
from korg.history.read.states import changes_of, state_at
from korg.history.read.timeline import Timeline
from korg.history.travel import PATHS_RESTORED, STEP_UNDONE
from korg.ledger.events import REWIND, Event
from korg.workspace.trees.diff import changes
from korg.workspace.trees.snapshot import Snapshot

_RESTORES = {REWIND: "rewind", STEP_UNDONE: "undo", PATHS_RESTORED: "path restore"}


@dataclass(frozen=True)
class Author:
    """`agent` is None for an edit outside any step, and `seq` for one not recorded yet."""

    agent: str | None
    session: str | None
    seq: int | None
    # Another step ran in the folder at the same time, so the edit may be that one's.
    shared: bool = False
    # `rewind`, `undo` or `path restore`, where korg put the file back.
    restore: str | None = None


def author_of(event: Event) -> Author:
    body, restore = event.body, _RESTORES.get(event.type)
    agent = body.get("rewound_by", body.get("by")) if restore else event.agent
    session = event.session if agent else None
    return Author(agent, session, event.seq, "shared_with" in body, restore)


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
