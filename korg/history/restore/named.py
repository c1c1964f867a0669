"""Adds to a restore the paths that file tools named, and that no snapshot holds."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from korg.checkouts import innermost
from korg.history.events import AnyEvent, RestoreStarted, StepStarted
from korg.history.project import Project
from korg.history.read import STARTS, Author, Timeline, author_of, close_of
from korg.history.record import read_named
from korg.history.restore.conflicts import Conflict, Conflicted
from korg.history.restore.operation import Present
from korg.ledger.events import Event
from korg.workspace.objects import BadObject
from korg.workspace.restore import LaterEdits, NamedPlan, RestorePlan, Sides, Work, plan_named
from korg.workspace.scan import Copy, take_copies
from korg.workspace.trees import Revision

_DROPPED = Copy(unstored="its copy was dropped or lost")


def named_changes(present: Present, events: Iterable[Event]) -> dict[str, list[Sides]]:
    """For each path, what the steps and restores found and left there, in their order."""
    changes = defaultdict(list)
    for event in events:
        for path, sides in _sides(present, event):
            changes[path].append(sides)
    return changes


def named_since(present: Present, seq: int) -> dict[str, list[Sides]]:
    """All that happened to named paths after `seq`, except to those in another worktree.

    Abandoned steps count, as does the rewind that took them back, so any seq can be reached.
    """
    ledger = present.project.ledger
    events = (
        event
        for event in ledger.find(branch=ledger.folder_id, after=seq - 1)
        if (not close_of(ledger, event) if event.type in STARTS else event.seq > seq)
    )
    project, changes = present.project, named_changes(present, events)
    roots = {project.root, *project.other_roots()} if changes else set()
    return {
        path: sides
        for path, sides in changes.items()
        if innermost(roots, project.root / path) in (None, project.root)
    }


def add_named(
    present: Present, plan: RestorePlan, changes: dict[str, list[Sides]], later: LaterEdits
) -> RestorePlan:
    """`plan`, which also takes back `changes`."""
    plan = plan if later == "leave" else _further_back(present, plan, changes)
    named = plan_named(present.folder, changes, later, plan.work)
    folders = named.work.old_folders | named.work.new_folders
    told = {*changes, *(f"{os.path.relpath(path, present.folder.root)}/" for path in folders)}
    kept, vanished = ([p for p in paths if p not in told] for paths in (plan.kept, plan.vanished))
    lost = {path: reason for path, reason in plan.lost.items() if path not in changes}
    return replace(plan, named=named, kept=kept, vanished=vanished, lost=lost)


def _further_back(
    present: Present, plan: RestorePlan, changes: dict[str, list[Sides]]
) -> RestorePlan:
    """`plan`, but with what a call found wherever it would restore what that call wrote.

    That happens if snapshots began to hold the file only after the call.
    """
    older = {}
    for path, (_, wanted) in plan.work.files.items():
        for found, left in reversed(changes.get(path, [])):
            if wanted and wanted == left.file and found.file:
                older[path] = wanted = found.file
    if not older:
        return plan
    [target] = present.views(plan.target)
    revision = Revision(present.project.store, target)
    for path, file in older.items():
        revision.put(path, file, target, private=not target.tree.file(path))
    mended = present.plan(revision.snapshot(), partly=True)
    forgotten = sorted({*plan.forgotten, *mended.forgotten})
    mended = replace(mended, forgotten=forgotten, collisions=plan.collisions | mended.collisions)
    return replace(mended, lost=plan.lost, repositories=plan.repositories)


def undo_named(present: Present, plan: RestorePlan, steps: list[Event], noun: str) -> RestorePlan:
    """`plan`, which also takes back what `steps` did to named paths. Raises `Conflicted`."""
    plan = add_named(present, plan, named_changes(present, steps), "merge")
    if clashes := plan.named.clashes:
        conflicts = [
            Conflict(path, reason, [], _authors(present.project, path, steps))
            for path, reason in clashes.items()
        ]
        raise Conflicted(conflicts, steps[0].started or steps[0].seq, noun)
    return plan


def rewind_named(present: Present, plan: RestorePlan, seq: int) -> RestorePlan:
    """`plan`, which also takes named paths back to `seq`. One with a conflict stays as it is."""
    plan = add_named(present, plan, named_since(present, seq), "rewind")
    for path in plan.named.clashes:
        plan.named.unrestored[path] += f"; `korg rewind --seq {seq} -- PATH` gives that up"
    return plan


def recover_named(present: Present, plan: RestorePlan, intent: Event, finish: bool) -> RestorePlan:
    """`plan`, which also finishes or takes back the named paths of an interrupted restore."""
    changes = {
        path: [(target, before) if finish else (before, target)]
        for path, (before, target) in _sides(present, intent)
    }
    return add_named(present, plan, changes, "leave")


def way_back(present: Present, named: NamedPlan) -> NamedPlan:
    """The plan that takes back those paths of `named` which hold what it wrote."""
    changes = {path: [(named.present[path], left)] for path, left in named.target.items()}
    return plan_named(present.folder, changes, "leave", Work())


def _sides(present: Present, event: Event) -> Iterator[tuple[str, Sides]]:
    """Each named path of a step or restore, with what it found and what it left there."""
    project, folder = present.project, present.folder
    body = AnyEvent.of(event, project.ledger)
    if event.type == RestoreStarted.TYPE and (
        closing := RestoreStarted.of(event, project.ledger).closing
    ):
        body = closing.read_as(AnyEvent)
    if not body.named_before:
        return
    try:
        before = read_named(project, body.named_before)
        if event.type == StepStarted.TYPE:
            # Its end was never reported, so it is credited with the paths as they are now.
            now = take_copies(folder.store, folder.root, before, folder.settings.max_file_mb << 20)
            tracked = present.views(present.snapshot)[0].tree.file
            after = {
                path: copy
                for path, copy in now.items()
                if not copy.same_as(before[path]) and (os.path.isabs(path) or not tracked(path))
            }
        else:
            after = read_named(project, body.named_after or "")
    except BadObject:
        yield from ((change.path, (_DROPPED, _DROPPED)) for change in body.named_changes or ())
        return
    yield from ((path, (before[path], after[path])) for path in after if path in before)


def _authors(project: Project, path: str, steps: list[Event]) -> list[Author]:
    ledger, own = project.ledger, {step.seq for step in steps}
    return [
        author_of(ledger, event)
        for event in Timeline(ledger).find(after=steps[0].seq)
        if event.seq not in own
        and any(change.path == path for change in AnyEvent.of(event, ledger).named_changes or ())
    ]
