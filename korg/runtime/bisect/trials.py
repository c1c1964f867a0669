"""Lists the states that the project's folder went through, and runs a command on one of them."""

import os
import shlex
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from korg.errors import KorgError, Refusal
from korg.history.events import AnyEvent
from korg.history.project import Project
from korg.history.read import Timeline, require_snapshot, snapshot_of
from korg.history.restore import target_after
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.runtime.commands import Ran, Runner
from korg.runtime.leader import RunWorktrees
from korg.workspace.objects import BadObject
from korg.workspace.trees import Snapshot

# "skipped" is the command's own answer; a "dropped" state has no whole snapshot to run it in.
TrialOutcome = Literal["passed", "failed", "skipped", "dropped"]
SKIP = 125
NOT_FOUND = 127


@dataclass(frozen=True)
class FolderState:
    # The event that left the files so. None for edits that are not recorded yet.
    seq: int | None
    snapshot: Snapshot


def live_states(project: Project, present: Snapshot) -> list[FolderState]:
    """The folder's states on the live timeline, oldest first. Each differs from the one before."""
    states: list[FolderState] = []
    for event in Timeline(project.ledger).find(snapshot_of=project.ledger.id):
        # A snapshot without changes of its own may show a step half done.
        ends_a_change = AnyEvent.of(event, project.ledger).changes is not None
        if not states or (ends_a_change and snapshot_of(event).tree != states[-1].snapshot.tree):
            states.append(FolderState(event.seq, snapshot_of(event)))
    if not states:
        raise KorgError("Nothing is recorded here yet.", "Start with `korg exec -- true`.")
    if present.tree != states[-1].snapshot.tree:
        states.append(FolderState(None, present))
    return states


def position_of(project: Project, states: list[FolderState], seq: int) -> int:
    """Which of `states` the folder was in just after `seq`."""
    target_after(project.ledger, seq)
    if not Timeline(project.ledger).is_live(seq):
        raise KorgError(
            f"A rewind abandoned event {seq}, and bisect searches only the live timeline.",
            "`korg log` lists the live events.",
        )
    return max(bisect_right(states, seq, key=lambda state: state.seq or MAX_SAFE_INTEGER) - 1, 0)


@dataclass(frozen=True)
class TrialCommand:
    argv: Sequence[str]
    timeout: float
    confine: bool
    # Where it runs, from the project's root.
    folder: str = "."

    @property
    def program(self) -> str:
        return os.path.normpath(os.path.join(self.folder, self.argv[0]))

    def line(self) -> str:
        return f"cd {shlex.quote('./' + self.folder)} && {shlex.join(self.argv)}"


@dataclass(frozen=True)
class Trial:
    state: FolderState
    outcome: TrialOutcome
    ran: Ran | None = None
    # Why it was not run.
    reason: str | None = None
    program_missing: bool = False


def run_trial(
    project: Project, worktrees: RunWorktrees, command: TrialCommand, state: FolderState
) -> Trial:
    """Each trial has a new worktree, so none meets what another left behind."""
    owner, cache = worktrees.path, worktrees.path / "cache"
    try:
        if state.seq:
            require_snapshot(project, state.seq, state.snapshot)
        with (
            worktrees.worktree("bisect", state.snapshot.tree) as tree,
            Runner(
                project.root, tree.root, confine=command.confine, owner=owner, cache=cache
            ) as runner,
        ):
            return _run(runner, command, state)
    except (Refusal, BadObject) as error:
        return Trial(state, "dropped", reason=error.message)


def _run(runner: Runner, command: TrialCommand, state: FolderState) -> Trial:
    ran = runner.run(command.line(), command.timeout)
    if ran.exit_code in (0, SKIP):
        return Trial(state, "skipped" if ran.exit_code else "passed", ran)
    # A script that calls something missing exits with the same code, and is simply broken.
    lookup = replace(command, argv=("command", "-v", "--", command.argv[0]))
    missing = ran.exit_code == NOT_FOUND and runner.run(lookup.line(), command.timeout).exit_code
    return Trial(state, "failed", ran, program_missing=bool(missing))
