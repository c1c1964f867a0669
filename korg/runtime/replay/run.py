"""Replays a run, one piece of work after another in the order in which they began."""

import threading
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise

from korg.history.project import Project
from korg.ledger.redaction import PLACEHOLDER
from korg.runtime.campaign import gather_guide
from korg.runtime.leader import Stopped, Tape, read_tapes, temporary_worktrees
from korg.runtime.protocol import PERSONAS, Assignment, Guide
from korg.runtime.replay.player import Player
from korg.runtime.replay.recorded import RecordedRun, ReplayWorktree, ReproducedTrees
from korg.runtime.replay.result import Divergence, ReplayResult, StepRemark
from korg.runtime.sandbox import choose_sandbox
from korg.runtime.worker import WorkerProcess
from korg.settings import Settings

# Called before each tape is played: with its worker, its calls, its number and how many there are.
Progress = Callable[[str, int, int, int], None]


class Replay:
    """Replays one session. Another thread may set `stopping` to end it."""

    def __init__(self, project: Project, session: str, settings: Settings) -> None:
        self._project, self._settings = project, settings
        self.stopping = threading.Event()
        self._run = RecordedRun(project, session)
        self._trees = ReproducedTrees(self._run)
        self._result = ReplayResult(session)
        # With the run's guide, a request that was refused can be shortened as often as then.
        self._guide = cache(partial(gather_guide, project, session, settings=settings))
        check = " && ".join(sorted(filter(None, self._run.checks))) or None
        self.sandbox = choose_sandbox(settings.policy, project.root, check)

    def run(self, progress: Progress) -> ReplayResult:
        tapes = read_tapes(self._project.ledger, self._run.session).values()
        with temporary_worktrees(self._project, "replay") as self._worktrees:
            for number, tape in enumerate(tapes, 1):
                # Work that ran beside a divergence may hold an earlier one.
                if self._result.matters(tape.seq):
                    progress(tape.worker, len(tape.calls), number, len(tapes))
                    self._replay(tape)
        return self._result

    def _replay(self, tape: Tape) -> None:
        prompt = self._run.prompt.seq
        self._run.turn_to(tape.seq)
        if self._run.prompt.seq != prompt:
            # A follow-up starts from the user's files, as the first prompt does.
            self._trees = ReproducedTrees(self._run)
        self._account_for_start(tape)
        versions = [*tape.earlier, tape]
        # A later worker went through most of an earlier one's calls, and usually through all.
        apart = [a for a, b in pairwise(versions) if a.calls != b.calls[: len(a.calls)]]
        for version in (*apart, tape):
            if version.calls and self._result.matters(version.calls[0].seq):
                self._play(version)
        for version in versions:
            if all(self._result.matters(call.seq) for call in version.calls):
                self._trees.add(version)

    def _account_for_start(self, tape: Tape) -> None:
        if self._trees.explains(tape):
            return
        seq, worker = tape.seq, tape.worker
        if self._trees.is_merged_with_the_folder(tape):
            reason = "It starts from a merge with edits made in the folder meanwhile."
        elif any(PLACEHOLDER in (check or "") for check in self._run.checks):
            reason = "Its first tree depends on the check, which was redacted."
        else:
            reason = "It starts from files that nothing in the replay has produced."
            self._result.diverge(Divergence(seq, worker, None, reason))
            return
        self._result.trusted[seq] = StepRemark(seq, worker, None, reason)

    def _play(self, tape: Tape) -> None:
        run, started, tree = self._run, tape.started, self._trees.start_of(tape)
        with self._worktrees.worktree(tape.worker, tree) as folder:
            assignment = Assignment(
                PERSONAS[type(tape.job)],
                tape.job,
                self._project.root,
                folder.root,
                run.store.paths(tree if started.after else run.base),
                started.check,
                self.sandbox,
                self._settings,
                started.has_model,
                # Never None, which would have the worker ask the model's server.
                bool(tape.takes_tools),
                foreign_check=started.check not in run.checks,
                scratch_owner=self._worktrees.path,
                client=started.client,
                guide=self._guide(run.base, tape.job.task) if started.has_model else Guide(),
            )
            worktree = ReplayWorktree(run, folder, tree, in_place=not started.after)
            player = Player(tape, assignment, worktree, self._result)
            with WorkerProcess(self._settings.resilience.silence_seconds, self._watch) as process:
                process.serve(assignment, player.answer)
            player.leave_tape("The worker stops before this call.")

    def _watch(self) -> None:
        if self.stopping.is_set():
            raise Stopped
