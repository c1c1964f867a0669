"""Where korg took the lines that it put in a folder: it restores and merges, and writes none."""

import re
from collections.abc import Callable, Iterator

from korg.history import runs, travel
from korg.history.authorship.credits import is_landing
from korg.history.authorship.places import Place, blob_in
from korg.history.authorship.renames import former_name, name_at
from korg.history.project.projects import Project
from korg.ledger import events
from korg.ledger.canonical import Json
from korg.ledger.events import Event

# The project that has a ledger, while its store exists.
Opener = Callable[[str], Project | None]

# A folder at one moment, and the file's path there.
Source = tuple[Place, str]

# A worker's tools whose `tree` argument is put, or merged, into its folder.
_TREE_TOOLS = ("merge", "rollback", "catch_up")


def sources(project: Project, event: Event, path: str, opener: Opener) -> list[Source] | None:
    """None if the event wrote its lines itself."""
    ledger = project.ledger
    match event.type:
        case travel.PATHS_RESTORED:
            return [(Place(project, ledger.id, event.body["target_seq_id"]), path)]
        case travel.STEP_UNDONE:
            undone = map(ledger.event, ledger.unpack(event.body["undoes"]))
            return [
                (Place.before(project, step), former_name(project, step, event, path))
                for step in undone
            ]
        case events.RESTORE_UNDONE:
            return [(Place.before(project, event), path)]
    if is_landing(event):
        if "fork" in event.args:
            now = Place.after(project, event)
            linked = _linked(event.args["fork"], path, opener)
            return [(place, name_at(place, now, name)) for place, name in linked]
        return _at(project, ledger.event(event.args["candidate"]), path)
    if event.tag("worker") and event.tool in _TREE_TOOLS and "tree" in event.args:
        return _makers(project, event, event.args["tree"], path, event.tag("worker"))
    if event.tag("aside") == "put_back":
        client = ledger.last(session=event.session, tool="client", through=event.seq)
        return [(Place.before(project, client), path)] if client else []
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
    return [(Place.after(project, event), path)]


def _makers(
    project: Project, user: Event, tree: str, path: str, worker: str | None
) -> list[Source]:
    """Where, in the run of the event `user`, the version that `tree` has of `path` came about."""
    ledger, oid = project.ledger, blob_in(project, tree, path)
    run = next(ledger.find(session=user.session, type=runs.RUN_STARTED, through=user.seq), None)
    if run and blob_in(project, run.body["base"], path) == oid:
        return [(Place(project, ledger.id, run.seq), path)]
    # Rivals can write the same bytes, so the worker's own team and the exact tree go first.
    makers = sorted(
        _steps_to(project, user, path, oid),
        key=lambda step: (
            _team(step.tag("worker")) != _team(worker),
            step.body["after"]["tree"] != tree,
        ),
    )
    return [(Place.after(project, step), path) for step in makers[:1]]


def _team(worker: str | None) -> str:
    """The end of a worker's or a candidate's name, which gives its round and rival."""
    ending = re.search(r"(-[a-h])?(-r\d+)?$", worker or "")
    return ending[0] if ending else ""


def _steps_to(project: Project, user: Event, path: str, oid: str | None) -> Iterator[Event]:
    for event in project.ledger.find(session=user.session, through=user.seq - 1):
        if event.snapshot and event.body.get("changes"):
            before = Place.before(project, event).blob(path)
            if before != oid == blob_in(project, event.snapshot["tree"], path):
                yield event
