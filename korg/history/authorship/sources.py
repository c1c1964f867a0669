"""Finds where lines came from when korg restored or merged them, or when a file was moved."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from korg.history import runs, travel
from korg.history.authorship.credits import is_landing
from korg.history.authorship.lines import likeness
from korg.history.authorship.places import FolderAt, blob_in
from korg.history.project.projects import Project
from korg.ledger import events
from korg.ledger.canonical import Json
from korg.ledger.events import Event
from korg.workspace.objects.database import BadObject
from korg.workspace.objects.store import Store
from korg.workspace.objects.transfer import JoinedStore
from korg.workspace.trees import diff

# The project that has a ledger, while its store exists.
Opener = Callable[[str], Project | None]

# A folder at one moment, and the file's path there.
Source = tuple[FolderAt, str]

# A worker's tools whose `tree` argument is put, or merged, into its folder.
_TREE_TOOLS = ("merge", "rollback", "catch_up")
_LEAST_LIKENESS = 0.5


def sources(project: Project, event: Event, path: str, opener: Opener) -> list[Source] | None:
    """None if the event wrote its lines itself."""
    ledger = project.ledger
    match event.type:
        case travel.PATHS_RESTORED:
            return [(FolderAt(project, ledger.id, event.body["target_seq_id"]), path)]
        case travel.STEP_UNDONE:
            undone = map(ledger.event, ledger.unpack(event.body["undoes"]))
            return [
                (FolderAt.before(project, step), former_name(project, step, event, path))
                for step in undone
            ]
        case events.RESTORE_UNDONE:
            return [(FolderAt.before(project, event), path)]
    if is_landing(event):
        if "fork" in event.args:
            now = FolderAt.after(project, event)
            linked = _linked(event.args["fork"], path, opener)
            return [(place, name_at(place, now, name)) for place, name in linked]
        return _at(project, ledger.event(event.args["candidate"]), path)
    if event.tag("worker") and event.tool in _TREE_TOOLS and "tree" in event.args:
        return _makers(project, event, event.args["tree"], path, event.tag("worker"))
    if event.tag("aside") == "put_back":
        client = ledger.last(session=event.session, tool="client", through=event.seq)
        return [(FolderAt.before(project, client), path)] if client else []
    return None


def beginnings(project: Project, first: Event, path: str, opener: Opener) -> list[Source]:
    """Where the first snapshot of a branch came from, if korg made that folder."""
    if first.branch != project.ledger.id:
        return _makers(project, first, first.body["after"]["tree"], path, first.tag("worker"))
    forked = project.ledger.last(type=travel.FORKED)
    return _linked(forked.body["parent"], path, opener) if forked else []


def _linked(link: Json, path: str, opener: Opener) -> list[Source]:
    other = opener(link["ledger_id"])
    event = other and other.ledger.last(through=link["seq"])
    if not other or not event or event.hash != link["entry_hash"]:
        return []
    return _at(other, event, path)


def _at(project: Project, event: Event, path: str) -> list[Source]:
    if event.type == runs.CANDIDATE:
        return _makers(project, event, event.body["tree"], path, event.body.get("name"))
    return [(FolderAt.after(project, event), path)]


def _makers(
    project: Project, user: Event, tree: str, path: str, worker: str | None
) -> list[Source]:
    """Where, in the run of the event `user`, the version that `tree` has of `path` came about."""
    ledger, oid = project.ledger, blob_in(project, tree, path)
    run = next(ledger.find(session=user.session, type=runs.RUN_STARTED, through=user.seq), None)
    if run and blob_in(project, run.body["base"], path) == oid:
        return [(FolderAt(project, ledger.id, run.seq), path)]
    # Rivals can write the same bytes, so the worker's own team and the exact tree go first.
    makers = sorted(
        _steps_to(project, user, path, oid),
        key=lambda step: (
            _team(step.tag("worker")) != _team(worker),
            step.body["after"]["tree"] != tree,
        ),
    )
    return [(FolderAt.after(project, step), path) for step in makers[:1]]


def _team(worker: str | None) -> str:
    """The end of a worker's or a candidate's name, which gives its round and rival."""
    ending = re.search(r"(-[a-h])?(-r\d+)?$", worker or "")
    return ending[0] if ending else ""


def _steps_to(project: Project, user: Event, path: str, oid: str | None) -> Iterator[Event]:
    for event in project.ledger.find(session=user.session, through=user.seq - 1):
        if event.snapshot and event.body.get("changes"):
            before = FolderAt.before(project, event).blob(path)
            if before != oid == blob_in(project, event.snapshot["tree"], path):
                yield event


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
    now = FolderAt.after(project, undo)
    changed = [change for change in now.changes_of(step) if change["before"]]
    if any(change["path"] == path for change in changed):
        return path
    gone = [change | {"after": None} for change in changed if not now.blob(change["path"])]
    old = renamed_from(project.store, {"path": path, "before": None, "after": now.blob(path)}, gone)
    return old["path"] if old else path


def name_at(fork: FolderAt, now: FolderAt, path: str) -> str:
    """What a fork calls `path`, as applying it carries its edits to a file that has moved."""
    if fork.blob(path):
        return path
    both = JoinedStore(now.project.store, fork.project.store)
    differences = diff.changes(both, fork.snapshot().tree, now.snapshot().tree)
    gone = [vars(change) for change in differences if not change.after]
    old = renamed_from(both, {"path": path, "before": None, "after": now.blob(path)}, gone)
    return old["path"] if old else path


def moved_apart(
    place: FolderAt, oid: str, deleted_later: Mapping[str, str]
) -> tuple[FolderAt, str] | None:
    """Where a file added just after `place` lay, if another step deleted the same bytes."""
    with suppress(BadObject):
        if oid in deleted_later and place.blob(deleted_later[oid]) == oid:
            return place, deleted_later[oid]
    for seq, changes in place.history():
        for change in changes:
            if change["before"] == oid and change["after"] is None:
                return FolderAt.before(place.project, place.project.ledger.event(seq)), change[
                    "path"
                ]
    return None
