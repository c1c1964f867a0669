"""What replay needs to know of a recorded run, beside its tapes."""

from functools import cached_property

from korg.errors import KorgError
from korg.history.project.presence import is_running
from korg.history.project.projects import Project
from korg.history.read.states import snapshot_of
from korg.history.runs import DECISION_MADE, RUN_STARTED
from korg.ledger.events import PROMPT
from korg.runtime.commands.environment import environment_folders
from korg.workspace.paths import parents
from korg.workspace.trees.diff import changes


class Record:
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
        starts = list(self.ledger.find(type=RUN_STARTED, session=session))
        self.prompt = next(self.ledger.find(tool=PROMPT, session=session))
        self.base: str = starts[0].body["base"]
        # A resume may have named another.
        self.checks: set[str | None] = {self.ledger.unpack(e.body["check"]) for e in starts}

    @cached_property
    def amendments(self) -> set[str]:
        """The commands that the user gave in place of a worker's."""
        decisions = self.ledger.find(type=DECISION_MADE, session=self.session)
        return {
            self.ledger.unpack(e.body["text"]) for e in decisions if e.body["choice"] == "amend"
        }

    def is_redacted(self, seq: int) -> bool:
        return "redacted" in self.ledger.event(seq).body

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
