"""Sync restore: gives the user's folder the files of a pulled history, as one step."""

import os
from dataclasses import dataclass, replace

from korg.errors import Refusal
from korg.history.events import SYNC_RESTORE, Actor, AgentToolCall, Closing, SyncRestoreArgs
from korg.history.forks import ForkSource
from korg.history.project import Project, reference
from korg.history.restore import Present, Preview, Title, TitledOperation
from korg.text import some
from korg.workspace.ignore import Include
from korg.workspace.objects import Tree, copy_objects
from korg.workspace.paths import parents
from korg.workspace.trees import read_meta, with_tree


@dataclass(frozen=True)
class SyncRestore(TitledOperation):
    """Leaves the user's private files, and those that the push withheld."""

    pulled: Project
    source: ForkSource

    session_kind = "sync"

    def title(self, project: Project) -> Title:
        seq = self.source.event.seq
        return Title(f"Restore event {seq} of {self.pulled.name}", seq)

    def plan(self, present: Present) -> Preview:
        store, now, source = present.project.store, present.snapshot, self.source
        copy_objects(self.pulled.store, store, [source.tree])
        ours, theirs = Tree(store, now.tree), Tree(store, source.tree)
        # Those that git does not ignore are in the tree, and are the user's own all the same.
        include = Include(read_meta(store, now).include)
        private = [path for path in store.paths(now.tree) if include.takes(os.fsencode(path))]
        # A file that was withheld was not deleted, so the user's own version stays.
        kept = {
            path: entry
            for path in (*source.withheld, *source.forgotten, *private)
            if (entry := ours.file(path)) and not any(map(theirs.file, parents(path)))
        }
        plan = present.plan(with_tree(store, now, store.edited(source.tree, kept)), partly=True)
        if replaced := [*plan.private, *(path for path in private if path not in kept)]:
            raise Refusal(
                f"That would replace {some(replaced)}, which this folder ignores or keeps private, "
                "so nothing was changed.",
                "Move that away, and run the command again.",
            )
        if not (plan.paths or plan.collisions or plan.forgotten):
            raise Refusal(f"The folder already has the files of event {source.event.seq}.")
        plan = replace(plan, forgotten=sorted({*source.forgotten, *plan.forgotten}))
        # An included file, such as a tracked `.env`, is each machine's own.
        lacking = (path for path in source.withheld if not include.takes(os.fsencode(path)))
        return Preview(
            plan,
            source.event.seq,
            details={"withheld": source.withheld},
            unrestored=dict.fromkeys(lacking, "withheld by the push"),
        )

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        pulled, event = self.pulled, self.source.event
        args = SyncRestoreArgs(f"{pulled.name} as at {event.seq}", reference(pulled, event))
        return AgentToolCall(by, SYNC_RESTORE, args, {})
