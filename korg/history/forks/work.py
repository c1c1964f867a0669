"""The work in a fork: reading it, and landing it in the parent."""

import os

from korg.errors import Refusal
from korg.history.forks.creating import session_of
from korg.history.project.origins import base_of, reference
from korg.history.project.projects import Project
from korg.history.read.interrupted import interrupted_restore
from korg.history.read.timeline import Timeline
from korg.history.record.fork_folder import ForkFolder
from korg.history.record.recorder import EventContext, Recorder
from korg.history.restore.flow import Closing, carry_out
from korg.history.restore.rewind import snapshot_settings
from korg.history.runs import LAND
from korg.history.travel import STEP_UNDONE
from korg.ledger.events import TOOL_CALL, Event
from korg.ledger.ledger import Ledger
from korg.text import some
from korg.workspace.objects.store import Tree
from korg.workspace.objects.transfer import JoinedStore, copy_objects
from korg.workspace.paths import covers, parents
from korg.workspace.restore.restoring import RestorePlan, plan_restore
from korg.workspace.trees.merging import follow_moves, merge, with_tree
from korg.workspace.trees.meta import read_meta
from korg.workspace.trees.snapshot import Snapshot


def present_of(fork: Project) -> Snapshot:
    """The fork's files now. No event is recorded."""
    with fork.lock.held():
        # A deleted folder would read as the deletion of every file.
        if not fork.root.is_dir():
            raise Refusal(f"The fork {fork.root} is gone.", "`korg rewind` brings its files back.")
        cache = fork.path / "cache" / "fork-scan"
        return ForkFolder(fork, snapshot_settings(fork)[0], cache).snapshot()


def plan_fork_landing(recorder: Recorder, fork: Project) -> RestorePlan:
    """What landing would do. No event is recorded and no file changes."""
    with fork.lock.held(), recorder.project.lock.held():
        return _plan(recorder, fork, present_of(fork), recorder.folder.snapshot())


def land_fork(recorder: Recorder, fork: Project, approved: RestorePlan | None = None) -> Event:
    """With `approved`, refuse if either folder has changed what it would do since then."""
    # A fork's lock is always taken before its parent's.
    with session_of(fork, "apply") as theirs, fork.lock.held(), recorder.project.lock.held():
        work = present_of(fork)
        plan = _plan(recorder, fork, work, recorder.observe())
        if approved and approved.changes != plan.changes:
            raise Refusal(
                "A folder changed after the preview, so nothing landed.", "Run the command again."
            )
        theirs.observe()
        fields = {
            "source_agent": "korg:apply",
            "tool_name": LAND,
            "args": {"fork": reference(fork, fork.ledger.prepare())},
            "result": {"tree": work.tree},
            "success": True,
            "duration_ms": 0,
        }
        return carry_out(recorder, plan, Closing(TOOL_CALL, fields), EventContext())


def _plan(recorder: Recorder, fork: Project, work: Snapshot, present: Snapshot) -> RestorePlan:
    if interrupted_restore(fork):
        raise Refusal(
            "The fork is half restored, so nothing landed.",
            "Run `korg rewind --continue` or `korg rewind --abort` there first.",
        )
    store, earlier = recorder.project.store, _last_landing(recorder.ledger, fork)
    base, both = (
        earlier.result["tree"] if earlier else base_of(fork),
        JoinedStore(store, fork.store),
    )
    theirs = _with_unread(fork, work, base)
    if theirs == base:
        since = f"event {earlier.seq} applied it" if earlier else "it was made"
        raise Refusal(f"No file in the fork has changed since {since}.")
    base, theirs = follow_moves(both, base, present.tree, theirs)
    base, ours = follow_moves(both, base, theirs, present.tree)
    merged = merge(both, base, ours, theirs)
    if merged.conflicts:
        raise Refusal(
            f"The fork conflicts with edits in {some(merged.conflicts, 20)}, "
            "so nothing was changed.",
            "Make those lines agree in either folder, and apply it again.",
        )
    if merged.tree == present.tree:
        raise Refusal("The folder already holds the fork's changes.")
    copy_objects(both, store, [merged.tree])
    plan = plan_restore(recorder.folder, present, with_tree(store, present, merged.tree))
    if plan.private:
        raise Refusal(
            f"The fork would replace {some(plan.private)}, which this folder ignores, "
            "so nothing was changed.",
            "Move that away, and apply it again.",
        )
    return plan


def _with_unread(fork: Project, work: Snapshot, base: str) -> str:
    """A file that is still there, but newly ignored, too large or unreadable, was not deleted."""
    store, meta = fork.store, read_meta(fork.store, work)
    now, then = Tree(store, work.tree), Tree(store, base)
    missing = (path for path in store.paths(base) if not now.file(path))
    there = (p for p in missing if covers(meta.skipped, p) or os.path.isfile(fork.root / p))
    kept = {p: then.file(p) for p in there if not any(map(now.file, parents(p)))}
    return store.edited(work.tree, kept) if kept else work.tree


def _last_landing(ledger: Ledger, fork: Project) -> Event | None:
    """The latest that was neither rewound nor undone. Only the work since then is new."""
    timeline, undone = Timeline(ledger), set()
    for undo in timeline.find(type=STEP_UNDONE, newest_first=True):
        if undo.seq not in undone:
            undone.update(ledger.unpack(undo.body["undoes"]))
    for landing in timeline.find(tool=LAND, newest_first=True):
        named = landing.args.get("fork")
        ours = isinstance(named, dict) and named.get("ledger_id") == fork.ledger.id
        if ours and landing.seq not in undone:
            return landing
    return None
