"""Reads the work in a fork, and lands it in the parent."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from korg.errors import Refusal
from korg.history.events import (
    LAND,
    Actor,
    AgentToolCall,
    Closing,
    LandArgs,
    LandResult,
    RestoreStarted,
)
from korg.history.project import Project, base_of, fork_origin, parent_of, reference
from korg.history.read import Timeline, interrupted_restore, undone_steps
from korg.history.record import ForkFolder
from korg.history.restore import Operation, Present, Preview, session_of, snapshot_settings
from korg.ledger.ledger import Ledger
from korg.spelling import as_on_disk
from korg.text import some
from korg.workspace.objects import FOLDER, JoinedStore, Tree, copy_objects
from korg.workspace.paths import covers, parents
from korg.workspace.rebuildable import is_web_file
from korg.workspace.restore import Builds
from korg.workspace.trees import (
    Snapshot,
    follow_moves,
    merge,
    private_files,
    private_tree,
    read_meta,
    with_tree,
)


def present_of(fork: Project) -> Snapshot:
    """The fork's files now. No event is recorded."""
    with fork.lock.held():
        # A deleted folder would read as the deletion of every file.
        if not fork.root.is_dir():
            raise Refusal(f"The fork {fork.root} is gone.", "`korg rewind` brings its files back.")
        cache = fork.path / "cache" / "fork-scan"
        return ForkFolder(fork, snapshot_settings(fork)[0], cache).snapshot()


@dataclass
class ForkLanding(Operation):
    """Merges what changed in a fork, since it was made or last landed, into its parent."""

    fork: Project
    # The fork's files, as the latest plan read them.
    _tree: str = ""

    def other_lock(self) -> AbstractContextManager[None]:
        return self.fork.lock.held()

    def plan(self, present: Present) -> Preview:
        fork, store, now = self.fork, present.project.store, present.snapshot
        work = present_of(fork)
        if interrupted_restore(fork):
            raise Refusal(
                "The fork is half restored, so nothing landed.",
                "Run `korg rewind --continue` or `korg rewind --abort` there first.",
            )
        seq, base = _last_landing(present.project.ledger, fork) or (None, base_of(fork))
        self._tree, both = work.tree, JoinedStore(store, fork.store)
        theirs = _with_unread(fork, work, base)
        left = _left_behind(fork, work, present)
        if theirs == base:
            if left:
                raise Refusal(
                    f"Only files that do not land are new in the fork: {some(sorted(left))}.",
                    "Copy the ones that you need.",
                )
            since = f"event {seq} applied it" if seq else "it was made"
            raise Refusal(f"No file in the fork has changed since {since}.")
        base, theirs = follow_moves(both, base, now.tree, theirs)
        base, ours = follow_moves(both, base, theirs, now.tree)
        merged = merge(both, base, ours, theirs)
        if merged.conflicts:
            raise Refusal(
                f"The fork conflicts with edits in {some(merged.conflicts, 20)}, "
                "so nothing was changed.",
                "Make those lines agree in either folder, and apply it again.",
            )
        if merged.tree == now.tree:
            raise Refusal("The folder already holds the fork's changes.")
        copy_objects(both, store, [merged.tree])
        plan = present.plan(with_tree(store, now, merged.tree))
        if plan.private:
            raise Refusal(
                f"The fork would replace {some(plan.private)}, which this folder ignores, "
                "so nothing was changed.",
                "Move that away, and apply it again.",
            )
        return Preview(plan, unrestored=left)

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        # The event that the landing names must hold the edits that were made there by hand.
        with session_of(self.fork, "apply") as recorder:
            recorder.observe()
        args = LandArgs(fork=reference(self.fork, self.fork.ledger.prepare()))
        return AgentToolCall(by, LAND, args, LandResult(tree=self._tree))


def merge_bases(project: Project) -> list[str]:
    """The trees that a fork's next landing may be merged from, which gc must keep.

    They are its base, and its files at each landing, which only the parent's ledger names.
    Every landing counts, as an undo or a rewind can make any of them the latest.
    """
    origin = fork_origin(project)
    if origin is None:
        return []
    if (parent := parent_of(project)) is None:
        return [origin.base]
    with parent:
        calls: list[Closing | None] = [*AgentToolCall.find(parent.ledger, tool=LAND)]
        if intent := interrupted_restore(parent):
            calls.append(RestoreStarted.of(intent, parent.ledger).closing)
        return [origin.base, *filter(None, (_landed_tree(call, project) for call in calls))]


def _left_behind(fork: Project, work: Snapshot, present: Present) -> dict[str, str]:
    """The fork's private and skipped files that the parent lacks, but for bundles, and why."""
    store, now = present.project.store, present.snapshot
    held = private_tree(store, now), Tree(store, now.tree)
    builds = Builds(fork.root, fork.store, work)
    left = {
        path: "ignored"
        for path, entry in fork.store.walk(private_files(fork.store, work))
        if entry.mode != FOLDER
        and all(tree.file(path) != entry for tree in held)
        and not (is_web_file(path) and builds.wrote(path))
    }
    return left | dict(read_meta(fork.store, work).skipped)


def _with_unread(fork: Project, work: Snapshot, base: str) -> str:
    """The tree of `work`, with the files of `base` that became ignored, too large or unreadable."""
    store, meta = fork.store, read_meta(fork.store, work)
    now, then = Tree(store, work.tree), Tree(store, base)
    missing = (path for path in store.paths(base) if not now.file(path))
    there = (p for p in missing if covers(meta.skipped, p) or _has_file(fork.root / p))
    kept = {p: then.file(p) for p in there if not any(map(now.file, parents(p)))}
    return store.edited(work.tree, kept) if kept else work.tree


def _has_file(path: Path) -> bool:
    """Not if it was renamed to another spelling, which the disk may still find."""
    return os.path.isfile(path) and as_on_disk(path) == str(path)


def _last_landing(ledger: Ledger, fork: Project) -> tuple[int, str] | None:
    """The seq of the latest landing that was neither rewound nor undone, and the fork's tree."""
    undone = undone_steps(ledger)
    for event in Timeline(ledger).find(type=AgentToolCall.TYPE, tool=LAND, newest_first=True):
        tree = event.seq not in undone and _landed_tree(AgentToolCall.of(event, ledger), fork)
        if tree:
            return event.seq, tree
    return None


def _landed_tree(call: Closing | None, fork: Project) -> str | None:
    """The fork's files, if `call` landed them. An agent may have a tool of the same name."""
    if not isinstance(call, AgentToolCall):
        return None
    named = call.args_as(LandArgs).fork
    return call.result_as(LandResult).tree if named and named.ledger_id == fork.ledger.id else None
