"""Reads a recorded run, and compares its trees with those that a replay produces."""

import os
from functools import cached_property, partial
from itertools import chain

from korg.errors import KorgError
from korg.history.events import LAND, AnyEvent, DecisionMade, RunStarted
from korg.history.project import Project, is_running
from korg.history.read import snapshot_of
from korg.ledger.events import TOOL_CALL
from korg.runtime.environment import LITTER, environment_folders
from korg.runtime.leader import (
    Tape,
    attest,
    built_tree,
    is_part_of,
    put_tree,
    scratch_files,
    tree_after,
    tree_without_change,
)
from korg.runtime.protocol import Build, Integrate
from korg.workspace.ignore import Include
from korg.workspace.objects import Tree
from korg.workspace.paths import covers, parents
from korg.workspace.trees import Change, Snapshot, changes, merge, private_paths, read_meta
from korg.workspace.worktrees import Worktree

_LITTER = Include(LITTER)
_LEADERS_STEPS = (LAND, "remove_scratch")


class RecordedRun:
    def __init__(self, project: Project, session: str) -> None:
        self.project, self.session = project, session
        self.ledger, self.store = project.ledger, project.store
        if self.ledger.damage():
            raise KorgError("A damaged ledger cannot be replayed.", "`korg verify` says more.")
        if is_running(project, session):
            raise KorgError(f"{session} is still running.", "Replay it once it has stopped.")
        if not project.root.is_dir():
            raise KorgError(
                f"Replay borrows the environment in {project.root}, which is gone.",
                "`korg rewind` brings the folder back.",
            )
        starts = list(RunStarted.find(self.ledger, session=session))
        # By the seq of each prompt, how the run began with it.
        self.starts = {start.event.parent or 0: start for start in starts}
        self.turn_to(starts[0].event.seq)
        # A resume may have named another.
        self.checks = {start.check for start in starts}

    def turn_to(self, seq: int) -> None:
        """Set `prompt` and `base` to those that were in force at that event."""
        self.prompt = self.ledger.event(max(prompt for prompt in self.starts if prompt < seq))
        self.base = self.starts[self.prompt.seq].base
        self.__dict__.pop("_environment", None)

    @cached_property
    def amendments(self) -> set[str]:
        """The commands that the user gave in place of a worker's."""
        decisions = DecisionMade.find(self.ledger, session=self.session)
        return {decision.text for decision in decisions if decision.choice == "amend"}

    def step(self, seq: int) -> AnyEvent:
        return AnyEvent.of(self.ledger.event(seq), self.ledger)

    def without_environment(self, tree: str) -> str:
        """A tree of the project's own folder, as a worktree would hold it."""
        return self.store.edited(tree, dict.fromkeys(self._environment))

    @cached_property
    def _environment(self) -> set[str]:
        """The environment folders of today, and those that the run left out of its base."""
        kept = {folder for path in self.store.paths(self.base) for folder in parents(path)}
        left_out = changes(self.store, snapshot_of(self.prompt).tree, self.base)
        then = {
            next(path for path in (*parents(change.path), change.path) if path not in kept)
            for change in left_out
        }
        return then | (set(environment_folders(self.project.root)) - kept)


class ReproducedTrees:
    def __init__(self, run: RecordedRun) -> None:
        self._run, self._store = run, run.store
        self._built = {run.base, run.starts[run.prompt.seq].carried or run.base}
        # Where the last worker that ran in place left the project's folder.
        self._in_place, self._in_place_at = run.base, run.prompt.seq

    def start_of(self, tape: Tape) -> str:
        if tape.started.after:
            return tape.started.after.tree
        # Between workers, the leader may land the search's fix or remove scratch files.
        run = self._run
        steps = partial(run.ledger.find, session=run.session, after=self._in_place_at)
        for step in chain(*(steps(tool=tool, through=tape.seq) for tool in _LEADERS_STEPS)):
            tree = run.without_environment(snapshot_of(step).tree)
            if step.type == TOOL_CALL and tree in self._built:
                return tree
        return self._in_place

    def add(self, tape: Tape) -> None:
        """Note the tree that a tape left. Every step of it must be reproduced or adopted."""
        start = self.start_of(tape)
        if not tape.started.after:
            self._in_place = self._run.without_environment(tree_after(tape.uses, start))
            self._in_place_at = tape.seq
        if isinstance(tape.job, Build | Integrate):
            self._built.add(whole := built_tree(self._store, start, tape.uses))
            if not isinstance(tape.job, Build):
                return
            for check in self._run.checks:
                scratch = scratch_files(
                    self._store, start, whole, tape.uses, tape.job, check, tape.stop
                )
                self._built.add(self._store.edited(whole, dict.fromkeys(scratch)))

    def explains(self, tape: Tape) -> bool:
        """Whether the replay has itself produced every tree that the work was given."""
        if not tape.started.after:
            return True
        parts = tape.job.parts if isinstance(tape.job, Integrate) else ()
        given = {self.start_of(tape), *(tree for p in parts for tree in (p.base, p.tree))}
        for tree in given - self._built:
            # The leader leaves out the needless parts of a fix.
            if any(is_part_of(self._store, self._run.base, tree, each) for each in self._built):
                self._built.add(tree)
        return all(tree in self._built or self._has_other_tests(tree) for tree in given)

    def is_merged_with_the_folder(self, tape: Tape) -> bool:
        """Whether it starts from a built tree, merged with what changed in the folder meanwhile."""
        run, start = self._run, self.start_of(tape)
        meanwhile = partial(run.ledger.find, after=run.prompt.seq, through=tape.seq)
        folders = meanwhile(snapshot_of=run.ledger.folder_id, newest_first=True)
        return any(
            merge(self._store, run.base, present, built).tree == start
            for present in (run.without_environment(snapshot_of(e).tree) for e in folders)
            for built in self._built
        )

    def _has_other_tests(self, tree: str) -> bool:
        """Whether it is a built tree with the original tests, or the base with a built tree's."""
        return any(
            attest(self._store, self._run.base, built, check).tree_with_original_tests == tree
            or tree_without_change(self._store, self._run.base, built, check) == tree
            for built in self._built
            for check in self._run.checks
        )


class ReplayWorktree:
    def __init__(self, run: RecordedRun, folder: Worktree, tree: str, in_place: bool) -> None:
        self.folder = folder
        # The recorded tree that the folder stands for.
        self.tree = tree
        self.run, self._store, self._in_place = run, run.store, in_place

    def adopt(self, seq: int) -> bool:
        """Give the folder the files that event `seq` recorded. Says whether that changed any."""
        tree = self._comparable(snapshot_of(self.run.ledger.event(seq)))
        if tree == self.tree:
            return False
        put_tree(self.folder, tree)
        self.tree = tree
        return True

    def compare(self, seq: int) -> list[Change]:
        """How the folder differs from event `seq`, in the paths that both sides looked at."""
        recorded = snapshot_of(self.run.ledger.event(seq))
        with self.run.project.lock.held():
            replayed = self.folder.snapshot()
        self.tree = self._comparable(recorded)
        unseen = {"added": self._unseen(recorded), "deleted": self._unseen(replayed)}
        return [
            change
            for change in changes(self._store, self.tree, replayed.tree)
            if not covers(unseen.get(change.status, ()), change.path)
            and not self._is_litter(change.path)
        ]

    def _is_litter(self, path: str) -> bool:
        """Whether a check left it. The project's snapshots hold such files; a worktree's don't."""
        return (
            self._in_place
            and _LITTER.takes(os.fsencode(path))
            and not Tree(self._store, self.run.base).file(path)
        )

    def _comparable(self, recorded: Snapshot) -> str:
        return self.run.without_environment(recorded.tree) if self._in_place else recorded.tree

    def _unseen(self, snapshot: Snapshot) -> set[str]:
        meta = read_meta(self._store, snapshot)
        return {*meta.left_out(), *private_paths(self._store, snapshot)}
