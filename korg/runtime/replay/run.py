"""Replays a run, one piece of work after another in the order in which they began."""

from collections.abc import Callable
from itertools import pairwise

from korg.history.project import Project
from korg.ledger.redaction import PLACEHOLDER
from korg.policy import Rules
from korg.runtime.leader import PolicyGate, Tape, read_tapes, temporary_worktrees
from korg.runtime.protocol import PERSONAS, Assignment
from korg.runtime.replay.player import Player
from korg.runtime.replay.recorded import RecordedRun, ReplayWorktree, ReproducedTrees
from korg.runtime.replay.result import Divergence, ReplayResult, StepRemark
from korg.runtime.sandbox import should_confine
from korg.runtime.worker import WorkerProcess
from korg.settings import Settings

# Called with each tape before it is played, with its number and how many there are.
Progress = Callable[[Tape, int, int], None]


class Replay:
    """Replays one session. It calls `watch` whenever it waits, which may raise to end it."""

    def __init__(
        self, project: Project, session: str, settings: Settings, watch: Callable[[], None]
    ) -> None:
        self._project, self._settings, self._watch = project, settings, watch
        self._run = RecordedRun(project, session)
        self._rules = Rules(settings.policy, project.root)
        self._trees = ReproducedTrees(self._run)
        self._result = ReplayResult(session)
        self.confine = should_confine(settings.policy)

    def run(self, progress: Progress) -> ReplayResult:
        tapes = read_tapes(self._project.ledger, self._run.session).values()
        with temporary_worktrees(self._project, "replay") as self._worktrees:
            for number, tape in enumerate(tapes, 1):
                # Work that ran beside a divergence may hold an earlier one.
                if self._result.matters(tape.seq):
                    progress(tape, number, len(tapes))
                    self._replay(tape)
        return self._result

    def _replay(self, tape: Tape) -> None:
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
        if self._trees.is_merged_with_a_landing(tape):
            reason = "It starts from a merge with the folder as another run left it."
        elif any(PLACEHOLDER in (check or "") for check in self._run.checks):
            reason = "Its first tree depends on the check, which was redacted."
        else:
            reason = "It starts from files that nothing in the replay has produced."
            self._result.diverge(Divergence(seq, worker, None, reason))
            return
        self._result.trusted[seq] = StepRemark(seq, worker, None, reason)

    def _play(self, tape: Tape) -> None:
        run, started, tree = self._run, tape.started, self._trees.start_of(tape)
        check = started.check
        foreign = check not in run.checks
        gate = PolicyGate(self._rules, lambda *_: None, check if foreign else None)
        with self._worktrees.worktree(tape.worker, tree) as folder:
            assignment = Assignment(
                PERSONAS[type(tape.job)],
                tape.job,
                self._project.root,
                folder.root,
                run.store.paths(tree if started.after else run.base),
                check,
                self.confine,
                self._settings,
                started.has_model,
                # Never None, which would have the worker ask the model's server.
                bool(tape.takes_tools),
                foreign_check=foreign,
                scratch_owner=self._worktrees.path,
                client=started.client,
            )
            worktree = ReplayWorktree(run, folder, tree, in_place=not started.after)
            player = Player(run, tape, assignment, worktree, gate, self._result)
            with WorkerProcess(self._settings.resilience.silence_seconds, self._watch) as process:
                process.serve(assignment, player.answer)
            player.leave_tape("The worker stops before this call.")
