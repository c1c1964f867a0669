"""Putting the files of a pulled history in the user's own folder, as a step that can be undone."""

import os

from korg.errors import Refusal
from korg.history.forks.creating import Source
from korg.history.project.origins import reference
from korg.history.project.projects import Project
from korg.history.record.recorder import EventContext, Recorder
from korg.history.restore.flow import Closing, carry_out, require_approved
from korg.ledger.events import TOOL_CALL, Event
from korg.text import some
from korg.workspace.ignore import Include
from korg.workspace.objects.store import Tree
from korg.workspace.objects.transfer import copy_objects
from korg.workspace.paths import parents
from korg.workspace.restore.restoring import RestorePlan, plan_restore
from korg.workspace.trees.merging import with_tree
from korg.workspace.trees.meta import read_meta
from korg.workspace.trees.snapshot import Snapshot


def preview_restore(recorder: Recorder, pulled: Project, source: Source) -> RestorePlan:
    """No event is recorded and no file changes."""
    with recorder.project.lock.held():
        return _plan(recorder, pulled, source, recorder.folder.snapshot())


def restore_pulled(
    recorder: Recorder, pulled: Project, source: Source, approved: RestorePlan
) -> Event:
    with recorder.project.lock.held():
        plan = _plan(recorder, pulled, source, recorder.observe())
        require_approved(plan, approved)
        fields = {
            "source_agent": "korg:sync",
            "tool_name": "sync_restore",
            "args": {
                "description": f"{pulled.name} as at {source.event.seq}",
                "from": reference(pulled, source.event),
            },
            "result": {},
            "success": True,
            "duration_ms": 0,
        }
        return carry_out(recorder, plan, Closing(TOOL_CALL, fields), EventContext())


def _plan(recorder: Recorder, pulled: Project, source: Source, present: Snapshot) -> RestorePlan:
    store = recorder.project.store
    copy_objects(pulled.store, store, [source.tree])
    ours, theirs = Tree(store, present.tree), Tree(store, source.tree)
    # Those that git does not ignore are in the tree, and are the user's own all the same.
    include = Include(read_meta(store, present).include)
    private = [path for path in store.paths(present.tree) if include.takes(os.fsencode(path))]
    # A file that was withheld was not deleted, so the user's own version stays.
    kept = {
        path: entry
        for path in (*source.withheld, *private)
        if (entry := ours.file(path)) and not any(map(theirs.file, parents(path)))
    }
    target = with_tree(store, present, store.edited(source.tree, kept))
    plan = plan_restore(recorder.folder, present, target)
    if replaced := [*plan.private, *(path for path in private if path not in kept)]:
        raise Refusal(
            f"That would replace {some(replaced)}, which this folder ignores or keeps private, "
            "so nothing was changed.",
            "Move that away, and run the command again.",
        )
    if plan.empty:
        raise Refusal(f"The folder already has the files of event {source.event.seq}.")
    return plan
