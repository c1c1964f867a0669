"""Finds the steps that changed each file since some event, for the preview of a restore."""

from collections.abc import Container
from dataclasses import dataclass

from korg.history.events import AnyEvent, LedgerRewind, PathsRestored, StepUndone
from korg.history.project import Project
from korg.history.read.states import changes_of, state_at
from korg.history.read.timeline import Timeline
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.workspace.trees import Snapshot, changes

_RESTORES = {
    LedgerRewind.TYPE: "rewind",
    StepUndone.TYPE: "undo",
    PathsRestored.TYPE: "path restore",
}


@dataclass(frozen=True)
class Author:
    """Who changed a file. An edit outside any step has no `agent`, an unrecorded one no `seq`."""

    agent: str | None
    session: str | None
    seq: int | None
    # Another step ran in the folder at the same time, so the edit may be that one's.
    shared: bool = False
    # `rewind`, `undo` or `path restore`, where korg put the file back.
    restore: str | None = None


def author_of(ledger: Ledger, event: Event) -> Author:
    body, restore = AnyEvent.of(event, ledger), _RESTORES.get(event.type)
    agent = body.rewound_by or body.by if restore else event.agent
    session = event.session if agent else None
    return Author(agent, session, event.seq, bool(body.shared_with), restore)


def authors_since(
    project: Project, seq: int, present: Snapshot, paths: Container[str]
) -> dict[str, list[Author]]:
    """Who changed each of `paths` between `seq` and now, oldest first, on the live timeline."""
    ledger = project.ledger
    authors: dict[str, list[Author]] = {}
    for event in Timeline(ledger).find(after=seq, snapshot_of=ledger.folder_id):
        for change in changes_of(ledger, event):
            if change.path in paths:
                authors.setdefault(change.path, []).append(author_of(ledger, event))
    for change in changes(project.store, state_at(ledger, ledger.folder_id).tree, present.tree):
        if change.path in paths:
            authors.setdefault(change.path, []).append(Author(None, None, None))
    return authors
