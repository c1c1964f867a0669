"""Running the command on one state, away from the user's folder."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from korg.errors import Refusal
from korg.history.project.presence import present
from korg.history.project.projects import Project
from korg.history.read.dropped import require_snapshot
from korg.history.record.recorder import new_session
from korg.runtime.bisect.search import Outcome
from korg.runtime.bisect.states import State
from korg.runtime.commands.runner import Ran, Runner
from korg.runtime.commands.scratch import remove_scratch
from korg.runtime.leader.worktrees import RunWorktrees
from korg.workspace.objects.database import BadObject

SKIP = 125
NOT_FOUND = 127


@dataclass(frozen=True)
class Command:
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
    state: State
    outcome: Outcome
    ran: Ran | None = None
    # Why it was not run.
    reason: str | None = None
    program_missing: bool = False


@contextmanager
def trying(project: Project, command: Command) -> Iterator[Callable[[State], Trial]]:
    """Each trial has a new worktree, so none meets what another left behind."""
    session = new_session("bisect")
    site = RunWorktrees(project, session)

    def attempt(state: State) -> Trial:
        try:
            if state.seq:
                require_snapshot(project, state.seq, state.snapshot)
            with site.worktree("bisect", state.snapshot.tree) as worktree:
                runner = Runner(
                    project.root,
                    worktree.root,
                    confine=command.confine,
                    owner=site.path,
                    cache=site.path / "cache",
                )
                with runner:
                    return _run(runner, command, state)
        except (Refusal, BadObject) as error:
            return Trial(state, "dropped", reason=error.message)

    with present(project, session):
        try:
            yield attempt
        finally:
            site.close()
            remove_scratch(site.path)


def _run(runner: Runner, command: Command, state: State) -> Trial:
    ran = runner.run(command.line(), command.timeout)
    if ran.exit_code in (0, SKIP):
        return Trial(state, "skipped" if ran.exit_code else "passed", ran)
    # A script that calls something missing exits with the same code, and is simply broken.
    lookup = replace(command, argv=("command", "-v", "--", command.argv[0]))
    missing = ran.exit_code == NOT_FOUND and runner.run(lookup.line(), command.timeout).exit_code
    return Trial(state, "failed", ran, program_missing=bool(missing))
