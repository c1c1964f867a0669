"""The leader of a run: it starts workers, and alone writes what they do to the ledger."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import msgspec

from korg.errors import KorgError
from korg.history.presence import is_running
from korg.history.recorder import Call, Recorder, Where
from korg.history.runs import WORKER_FINISHED, WORKER_STARTED
from korg.history.states import snapshot_of, state_at
from korg.ledger.canonical import Json
from korg.ledger.events import SESSION_COMPLETE
from korg.runtime.agent.session import Stop
from korg.runtime.budget import Budget
from korg.runtime.checks.detect import detect_check
from korg.runtime.commands.environment import LITTER, borrowed_paths, environment_folders
from korg.runtime.commands.sandbox import sandbox_works
from korg.runtime.providers.registry import describe, open_model
from korg.runtime.workers.jobs import Job, Measure
from korg.runtime.workers.process import WorkerProcess
from korg.runtime.workers.protocol import Assignment
from korg.runtime.workers.scribe import Scribe, Use
from korg.settings import Settings
from korg.workspace.worktrees import Worktrees

LEADER = "korg:leader"
BUILDER = "benjamin"
EVALUATOR = "evaluator"

_SILENCE_SECONDS = 60


@dataclass(frozen=True)
class Work:
    """What a worker did, and the tree that it left."""

    stop: Stop
    uses: list[Use]
    tree: str
    where: Where


def check_request(task: str, settings: Settings) -> None:
    """Refuse what cannot work before anything is recorded."""
    if not task.strip():
        raise KorgError("The task is empty.", 'Say what to do: korg --goal "Fix the failing test"')
    open_model(settings, BUILDER, lambda *_: None)


class Leader:
    def __init__(self, recorder: Recorder, settings: Settings, task: str, kind: str) -> None:
        self.recorder, self.settings, self.task = recorder, settings, task
        self.project, self.store = recorder.project, recorder.project.store
        self.check = settings.check.command or detect_check(self.project.root)
        self.confine = sandbox_works()
        self.budget = Budget(settings.policy)
        provider, model = describe(settings, BUILDER)
        details = {"kind": kind, "provider": provider, "model": model}
        self.prompt = recorder.prompt(
            task, details | {"check": self.check, "confined": self.confine}
        )
        self.where = Where(self.prompt.seq)
        # Workers borrow the project's environment, so it is in no worktree, even if not ignored.
        environment = dict.fromkeys(environment_folders(self.project.root))
        self.base = self.store.edited(snapshot_of(self.prompt).tree, environment)

    def work(self, name: str, persona: str, job: Job, tree: str | None) -> Work:
        """Run one worker: in a worktree of its own that holds `tree`, or with None in place."""
        where = replace(self.where, tags={"worker": name, "persona": persona})
        fields = {"job": msgspec.to_builtins(job)}
        if tree is None:
            started = self.recorder.record(WORKER_STARTED, fields, where)
            return self._supervise(persona, job, self.base, where.under(started))
        folder = self._worktrees.add(name, tree, self.project.root)
        try:
            folder.ignore(self._unwatched)
            branch, started = self.recorder.open_branch(folder, WORKER_STARTED, fields, where)
            return self._supervise(persona, job, tree, replace(where, branch=branch).under(started))
        finally:
            self._worktrees.remove(name)

    def complete(self, result: Json, success: bool) -> None:
        spent = {"steps": self.budget.steps, "tokens": self.budget.tokens}
        call = Call(LEADER, SESSION_COMPLETE, {}, self.where)
        self.recorder.call(call, result | spent, success, round(self.budget.seconds * 1000))

    @contextmanager
    def leading(self) -> Iterator[None]:
        """However the run ends, its end is recorded and its worktrees are gone."""
        try:
            yield
        except KeyboardInterrupt:
            self.complete({"summary": "Interrupted.", "landed": False}, False)
            raise
        except KorgError as error:
            self.complete({"summary": error.message, "landed": False}, False)
            raise
        finally:
            if "_worktrees" in vars(self):
                self._worktrees.close()

    @cached_property
    def _worktrees(self) -> Worktrees:
        folder = self.project.path / "worktrees"
        # Every step in a dead run's worktrees is in a snapshot, so they can go.
        for stale in folder.glob("*"):
            if not is_running(self.project, stale.name):
                shutil.rmtree(stale, ignore_errors=True)
        return Worktrees(folder / self.recorder.session, self.store)

    @cached_property
    def _unwatched(self) -> list[str]:
        escaped = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", p) for p in borrowed_paths(self.project.root))
        return [*LITTER, *(f"/{path}" for path in escaped)]

    def _supervise(self, persona: str, job: Job, tree: str, where: Where) -> Work:
        branch, ledger = where.branch, self.recorder.ledger
        assignment = Assignment(
            persona,
            job,
            self.project.root,
            branch.folder.root if branch else self.project.root,
            self.store.paths(tree),
            self.check,
            self.confine,
            self.settings,
        )
        # Measuring is free: the last check must run even when the builder has spent everything.
        budget = None if isinstance(job, Measure) else self.budget
        scribe = Scribe(self.recorder, assignment, where, budget)
        try:
            with WorkerProcess(_SILENCE_SECONDS) as process:
                stop = process.serve(assignment, scribe.answer)
        except (KeyboardInterrupt, KorgError) as error:
            scribe.abandon(str(error) or "The run was interrupted.")
            raise
        self.recorder.record(WORKER_FINISHED, {"stop": asdict(stop)}, where)
        left = state_at(ledger, branch.id if branch else ledger.id).tree
        return Work(stop, scribe.uses, left, where)
