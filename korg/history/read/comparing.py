"""Lists the files that differ between two snapshots. Private files are left out."""

from collections.abc import Iterable
from dataclasses import replace

from korg.history.events import Candidate
from korg.history.project import Project
from korg.history.read.states import changes_of, last_snapshot, state_at
from korg.ledger.events import Event
from korg.workspace.objects import Store
from korg.workspace.trees import Change, Snapshot, changes, private_tree


def state_after(project: Project, seq: int) -> Snapshot:
    """The files after an event: of the folder that it happened in, or those of a candidate."""
    ledger = project.ledger
    event = ledger.event(seq)
    state = state_at(ledger, event.branch or ledger.id, seq)
    if event.type == Candidate.TYPE:
        return replace(state, tree=Candidate.of(event, ledger).tree)
    return state


def changes_between(project: Project, before: Snapshot, after: Snapshot) -> list[Change]:
    return changes_in(project.store, before, after)


def changes_in(store: Store, before: Snapshot, after: Snapshot) -> list[Change]:
    return _public(store, changes(store, before.tree, after.tree), before, after)


def changes_by(project: Project, event: Event) -> list[Change]:
    ledger = project.ledger
    found = changes_of(ledger, event)
    if not found:
        return []
    before = last_snapshot(ledger, event.branch or ledger.id, event.seq - 1)
    return _public(project.store, found, before, state_after(project, event.seq))


def _public(store: Store, found: Iterable[Change], *sides: Snapshot) -> list[Change]:
    """Drop the files that are private on either side, which would show whole in a diff."""
    private = [private_tree(store, side) for side in sides]
    return [change for change in found if not any(each.file(change.path) for each in private)]
