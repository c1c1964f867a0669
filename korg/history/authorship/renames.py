"""The file that another was before it was moved."""

from collections.abc import Mapping
from contextlib import suppress

from korg.history.authorship.lines import likeness
from korg.history.authorship.places import Place
from korg.history.project.projects import Project
from korg.ledger.canonical import Json
from korg.ledger.events import Event
from korg.workspace.objects.database import BadObject
from korg.workspace.objects.store import Store
from korg.workspace.objects.transfer import Joined
from korg.workspace.trees import diff

_LEAST_LIKENESS = 0.5


def renamed_from(store: Store, change: Json, others: list[Json]) -> Json | None:
    """Among changes made together, the one whose old version became `change`'s new one."""
    name = change["path"].rpartition("/")[2]
    # Of files with the same bytes, the one with the same name was the one moved here.
    others = sorted(others, key=lambda other: other["path"].rpartition("/")[2] != name)
    if same := next((other for other in others if other["before"] == change["after"]), None):
        return same
    deleted = [other for other in others if other["after"] is None]
    if change["before"] or not deleted:
        return None
    data = store.read_blob(change["after"])
    scores = [likeness(data, store.read_blob(other["before"])) for other in deleted]
    return deleted[scores.index(max(scores))] if max(scores) >= _LEAST_LIKENESS else None


def former_name(project: Project, step: Event, undo: Event, path: str) -> str:
    """What `path` was called at `step`, as an undo takes back an edit of a file moved since."""
    now = Place.after(project, undo)
    changed = [change for change in now.changes_of(step) if change["before"]]
    if any(change["path"] == path for change in changed):
        return path
    gone = [change | {"after": None} for change in changed if not now.blob(change["path"])]
    old = renamed_from(project.store, {"path": path, "before": None, "after": now.blob(path)}, gone)
    return old["path"] if old else path


def name_at(fork: Place, now: Place, path: str) -> str:
    """What a fork calls `path`, as applying it carries its edits to a file that has moved."""
    if fork.blob(path):
        return path
    both = Joined(now.project.store, fork.project.store)
    differences = diff.changes(both, fork.snapshot().tree, now.snapshot().tree)
    gone = [vars(change) for change in differences if not change.after]
    old = renamed_from(both, {"path": path, "before": None, "after": now.blob(path)}, gone)
    return old["path"] if old else path


def moved_apart(
    place: Place, oid: str, deleted_later: Mapping[str, str]
) -> tuple[Place, str] | None:
    """Where a file added just after `place` lay, if another step deleted the same bytes."""
    with suppress(BadObject):
        if oid in deleted_later and place.blob(deleted_later[oid]) == oid:
            return place, deleted_later[oid]
    for seq, changes in place.history():
        for change in changes:
            if change["before"] == oid and change["after"] is None:
                return Place.before(place.project, place.project.ledger.event(seq)), change["path"]
    return None
