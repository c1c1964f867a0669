"""Finds where lines came from when korg restored or merged them, or when a file was moved."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from korg.history.authorship.credits import landing_of
from korg.history.authorship.folders import FolderAt, blob_in
from korg.history.events import (
    CLIENT,
    AgentToolCall,
    Candidate,
    EventReference,
    Forked,
    LedgerRewind,
    PathsRestored,
    RestoreUndone,
    RunStarted,
    StepUndone,
    TreeArgs,
)
from korg.history.project import Project
from korg.history.read import likeness, snapshot_of
from korg.ledger.events import Event
from korg.workspace.objects import BadObject, JoinedStore, Store
from korg.workspace.trees import Change, changes

# The project that has a ledger, while its store exists.
Opener = Callable[[str], Project | None]

# A folder at one moment, and the file's path there.
Source = tuple[FolderAt, str]

# A worker's tools whose `tree` argument is put, or merged, into its folder.
_TREE_TOOLS = ("merge", "rollback", "catch_up")
_LEAST_LIKENESS = 0.5


def sources(project: Project, event: Event, path: str, opener: Opener) -> list[Source] | None:
    """Where a restore or a merge took the lines of `path`. None if the event wrote them itself."""
    ledger, worker = project.ledger, event.tag("worker")
    match event.type:
        case PathsRestored.TYPE:
            target = PathsRestored.of(event, ledger).target_seq_id
            return [(FolderAt(project, ledger.folder_of(event), target), path)]
        case StepUndone.TYPE:
            return [
                (FolderAt.before(project, step), _name_at_step(project, step, event, path))
                for step in map(ledger.event, StepUndone.of(event, ledger).steps)
            ]
        case LedgerRewind.TYPE:
            rewind = LedgerRewind.of(event, ledger)
            if rewind.redoes:
                path = _name_at_step(project, ledger.event(rewind.redoes), event, path)
            return [(FolderAt(project, ledger.folder_of(event), rewind.target_seq_id), path)]
        case RestoreUndone.TYPE:
            return [(FolderAt.before(project, event), path)]
    landing = landing_of(event)
    if landing and landing.fork:
        now, linked = FolderAt.after(project, event), _linked(landing.fork, path, opener)
        return [(folder, _name_in_fork(folder, now, name)) for folder, name in linked]
    if landing and landing.candidate:
        return _at(project, ledger.event(landing.candidate), path)
    takes_tree = worker and event.tool in _TREE_TOOLS
    if takes_tree and (tree := AgentToolCall.of(event, ledger).args_as(TreeArgs).tree):
        return _makers(project, event, tree, path, worker)
    if event.tag("aside") == "put_back":
        client = ledger.last(session=event.session, tool=CLIENT, through=event.seq)
        return [(FolderAt.before(project, client), path)] if client else []
    return None


def first_sources(project: Project, first: Event, path: str, opener: Opener) -> list[Source]:
    """Where the first snapshot of a worktree or a fork came from."""
    if first.speculative:
        return _makers(project, first, snapshot_of(first).tree, path, first.tag("worker"))
    forked = Forked.last(project.ledger)
    return _linked(forked.parent, path, opener) if forked else []


def _linked(link: EventReference, path: str, opener: Opener) -> list[Source]:
    other = opener(link.ledger_id)
    event = other and other.ledger.last(through=link.seq)
    if not other or not event or event.hash != link.entry_hash:
        return []
    return _at(other, event, path)


def _at(project: Project, event: Event, path: str) -> list[Source]:
    if event.type == Candidate.TYPE:
        candidate = Candidate.of(event, project.ledger)
        return _makers(project, event, candidate.tree, path, candidate.name)
    return [(FolderAt.after(project, event), path)]


def _makers(
    project: Project, receiver: Event, tree: str, path: str, worker: str | None
) -> list[Source]:
    """The step of `receiver`'s run that made the version which `tree` has of `path`."""
    ledger, oid = project.ledger, blob_in(project, tree, path)
    run = RunStarted.last(ledger, session=receiver.session, through=receiver.seq)
    if run:
        # The folder was read when the prompt was given, and not at a resume.
        since = run.event.parent or 0
        run = next(RunStarted.find(ledger, session=receiver.session, after=since), run)
    if run and blob_in(project, run.base, path) == oid:
        return [(FolderAt(project, ledger.folder_of(run.event), run.event.seq), path)]
    # Rivals can write the same bytes, so the worker's own team and the exact tree go first.
    makers = sorted(
        _steps_to(project, receiver, path, oid),
        key=lambda step: (
            _team(step.tag("worker")) != _team(worker),
            snapshot_of(step).tree != tree,
        ),
    )
    return [(FolderAt.after(project, step), path) for step in makers[:1]]


def _team(worker: str | None) -> str:
    """The end of a worker's or a candidate's name, which gives its round and rival."""
    ending = re.search(r"(-[a-h])?(-r\d+)?$", worker or "")
    return ending[0] if ending else ""


def _steps_to(project: Project, receiver: Event, path: str, oid: str | None) -> Iterator[Event]:
    for event in project.ledger.find(session=receiver.session, through=receiver.seq - 1):
        if event.has_snapshot and FolderAt.after(project, event).changes_of(event):
            before = FolderAt.before(project, event).blob(path)
            if before != oid == blob_in(project, snapshot_of(event).tree, path):
                yield event


def renamed_from(store: Store, change: Change, others: list[Change]) -> Change | None:
    """Among changes made together, the one whose old version became `change`'s new one."""
    name = change.path.rpartition("/")[2]
    # Of files with the same bytes, the one with the same name was the one moved here.
    others = sorted(others, key=lambda other: other.path.rpartition("/")[2] != name)
    if same := next((other for other in others if other.before == change.after), None):
        return same
    deleted = [other for other in others if other.after is None]
    if change.before or not (change.after and deleted):
        return None
    data = store.read_small(change.after)
    if not data:
        return None
    scores = [likeness(data, store.read_small(other.before)) for other in deleted]
    return deleted[scores.index(max(scores))] if max(scores) >= _LEAST_LIKENESS else None


def _name_at_step(project: Project, step: Event, undo: Event, path: str) -> str:
    """What `path` was called at `step`, as an undo takes back an edit of a file moved since."""
    now = FolderAt.after(project, undo)
    changed = [change for change in now.changes_of(step) if change.before]
    if any(change.path == path for change in changed):
        return path
    gone = [replace(change, after=None) for change in changed if not now.blob(change.path)]
    return _name_before(project.store, path, now, gone)


def _name_in_fork(fork: FolderAt, now: FolderAt, path: str) -> str:
    """What a fork calls `path`, as applying it carries its edits to a file that has moved."""
    if fork.blob(path):
        return path
    both = JoinedStore(now.project.store, fork.project.store)
    differences = changes(both, fork.snapshot().tree, now.snapshot().tree)
    return _name_before(both, path, now, [change for change in differences if not change.after])


def _name_before(store: Store, path: str, now: FolderAt, gone: list[Change]) -> str:
    old = renamed_from(store, Change(path, "added", None, now.blob(path), None, None), gone)
    return old.path if old else path


def moved_from(
    folder: FolderAt, oid: str, deleted_later: Mapping[str, str]
) -> tuple[FolderAt, str] | None:
    """Where a file added just after `folder` was before, if another step deleted those bytes."""
    with suppress(BadObject):
        if oid in deleted_later and folder.blob(deleted_later[oid]) == oid:
            return folder, deleted_later[oid]
    for seq, changed in folder.history():
        for change in changed:
            if change.before == oid and change.after is None:
                deletion = folder.project.ledger.event(seq)
                return FolderAt.before(folder.project, deletion), change.path
    return None
