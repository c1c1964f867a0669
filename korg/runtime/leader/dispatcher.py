"""Gives each job to a worker, retries it if that is lost, and reuses work that is on tape."""

import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import msgspec
from msgspec import Struct, convert

from korg.errors import KorgError
from korg.history.control import Decision
from korg.history.events import (
    CLIENT,
    Actor,
    ApprovalRequested,
    EffectHealed,
    EffectRetrying,
    ToolArgs,
    WorkerFinished,
    WorkerJob,
    WorkerStarted,
    WorkerStop,
)
from korg.history.record import Call, EventContext
from korg.ledger.clock import Heard
from korg.ledger.redaction import redact_text
from korg.policy import Rules
from korg.runtime.checks import badness
from korg.runtime.leader.attestation import built_tree
from korg.runtime.leader.budget import Allowance
from korg.runtime.leader.gate import PolicyGate
from korg.runtime.leader.installs import repeat_installs
from korg.runtime.leader.leader import Leader, Stopped
from korg.runtime.leader.scratch import scratch_files
from korg.runtime.leader.tape import ModelAnswer, Tape, ToolUse, read_tapes
from korg.runtime.leader.worker_recorder import WorkerRecorder
from korg.runtime.leader.worktrees import RunWorktrees, put_back
from korg.runtime.loop import load_persona
from korg.runtime.protocol import (
    PERSONAS,
    Assignment,
    Build,
    Explore,
    Guide,
    Inspect,
    Integrate,
    Job,
    Measure,
    Plan,
    Stop,
    Worker,
)
from korg.runtime.providers import DETERMINISTIC, client_of, model_of
from korg.runtime.worker import Launcher, WorkerLost, WorkerProcess
from korg.workspace.trees import changes
from korg.workspace.worktrees import Worktree

T = TypeVar("T")
R = TypeVar("R")
OpenWorker = Callable[[Worktree, EventContext], AbstractContextManager[Worker]]


class WorkResult(Struct, frozen=True):
    """How a job ended, and its tool calls."""

    stop: Stop
    uses: list[ToolUse]

    def findings(self, shape: type[T]) -> T | None:
        return convert(self.stop.findings, shape) if self.stop.findings else None


@dataclass(frozen=True)
class SideWork:
    """Marks work that runs on this machine without a model, for a time, and can be called off."""

    seconds: float
    called_off: threading.Event


@dataclass(frozen=True)
class _Request:
    """A piece of work. Its fingerprint is stored, so its fields must stay as they are."""

    name: str
    job: Job
    # None is the project's own folder.
    tree: str | None
    check: str | None
    has_model: bool

    @property
    def persona(self) -> str:
        return PERSONAS[type(self.job)]

    @property
    def may_run_remotely(self) -> bool:
        """Measurements decide a landing, so they stay on the leader's own machine."""
        return self.tree is not None and not isinstance(self.job, Measure)


def _told(job: Job, conversation: str) -> Job:
    """`job` with the conversation so far, without which a follow-up's task may mean nothing."""
    match job:
        case Build() if conversation:
            return msgspec.structs.replace(job, conversation=conversation)
        case Explore() | Plan() if conversation:
            return msgspec.structs.replace(job, context=f"{job.context}\n\n{conversation}".strip())
        case Inspect() | Measure() if conversation and job.task:
            return msgspec.structs.replace(job, task=f"{job.task}\n\n{conversation}")
    return job


class Dispatcher:
    """Runs up to `jobs` workers at once. It is safe to use from several threads."""

    def __init__(self, leader: Leader, jobs: int) -> None:
        self.leader = leader
        self.worktrees = RunWorktrees(leader.project, leader.session)
        # A build cache for all workers. The worker that finds it missing fills it.
        self.cache: Path | None = None
        self.guide = Guide()
        # Whether the model is asked for surveys, plans and opinions at all.
        self.takes_advice = True
        # The calls of all work so far, for what the report says of them.
        self.uses: list[ToolUse] = []
        # The files that were left out as scratch, each with the step that wrote it.
        self.scratch: dict[str, int] = {}
        self._slots = threading.Semaphore(jobs)
        self._open_remote: OpenWorker | None = None
        self._remote_slots = self._slots
        self._tapes = read_tapes(leader.ledger, leader.session)
        self._rules = Rules(leader.settings.policy, leader.project.root)
        self._silence_seconds = leader.settings.resilience.silence_seconds

    def __enter__(self) -> Self:
        for session in self.worktrees.sweep():
            reason = f"Removed the worktrees that {session} left behind."
            self.leader.recorder.record(EffectHealed(reason), self.leader.where)
        # Even a run without worktrees leaves this mark, by which the next finds its scratch space.
        self.worktrees.path.mkdir(parents=True)
        self._launcher = Launcher(self._silence_seconds, http=any(map(self.has_model, PERSONAS)))
        return self

    def __exit__(self, *_: object) -> None:
        self._launcher.close()
        self.worktrees.close()

    def use_cluster(self, open_worker: OpenWorker, jobs: int) -> None:
        """Send later work to the workers that `open_worker` gives, up to `jobs` at once."""
        self._open_remote, self._remote_slots = open_worker, threading.Semaphore(jobs)

    def has_model(self, job: type[Job]) -> bool:
        return model_of(self.leader.settings, PERSONAS[job])[0] != DETERMINISTIC

    def work(
        self,
        name: str,
        job: Job,
        tree: str | None,
        check: str | None = None,
        side: SideWork | None = None,
        *,
        detects_check: bool = False,
    ) -> WorkResult:
        """Do `job` in a worktree that holds `tree`, or with None in place.

        `check` stands in for the run's own, as does the one found in `tree` with `detects_check`.
        The same job on the same tree is the same work, so a resume picks it up where its tape ends.
        """
        leader, attempt = self.leader, 0
        job = _told(job, leader.conversation)
        has_model = not side and self.has_model(type(job))
        check = None if detects_check else check or leader.check
        request = _Request(name, job, tree, check, has_model)
        key = leader.fingerprint(request)
        # Format 1 stored it as it is.
        key = key if key in self._tapes else self.leader.ledger.disguised(key)
        tape = self._tapes.get(key)
        if tape and tape.stop and tree and self._is_final(tape):
            self.uses += tape.uses
            return WorkResult(tape.stop, tape.uses)
        tags = {"worker": name, "persona": name if side else request.persona, "work": key}
        where = replace(leader.where, tags=tags)
        with self._remote_slots if request.may_run_remotely and not side else self._slots:
            while True:
                self._raise_if_stopped(side)
                try:
                    with self.worktrees.worktree(name, tree) if tree else nullcontext() as folder:
                        return self._attempt(request, folder, where, tape, side)
                except WorkerLost as lost:
                    attempt += 1
                    # In place, a half-made edit cannot be told from the user's own.
                    if tree is None or attempt > leader.settings.resilience.max_retries:
                        raise
                    tape = read_tapes(leader.ledger, leader.session)[key]
                    retry = EffectRetrying(name, tape.seq, attempt, lost.message)
                    leader.recorder.record(retry, where)

    def measure(self, name: str, tree: str | None, check: str | None = None) -> ToolUse:
        """Have the Evaluator run the check on `tree`."""
        return self.work(name, Measure(), tree, check).uses[0]

    def without_scratch(self, name: str, job: Build, tree: str | None, work: WorkResult) -> str:
        """What a builder made of `tree`, without its scratch files unless the check needs them.

        With None it worked in place, and they are removed from the folder in a step of their own.
        """
        leader = self.leader
        start, uses = tree or leader.base, work.uses
        whole = built_tree(leader.store, start, uses)
        scratch = scratch_files(leader.store, start, whole, uses, job, leader.check, work.stop)
        if scratch and not tree:
            # A file that no call names may be the user's, and so may a later change to one.
            calls, present = repr([use.args for use in uses]), leader.recorder.observe().tree
            changed = {change.path for change in changes(leader.store, whole, present)}
            scratch = {p: seq for p, seq in scratch.items() if p in calls and p not in changed}
        if not scratch:
            return whole
        lean = leader.store.edited(whole, dict.fromkeys(scratch))
        without = self.measure(f"{name}-without-scratch", lean).outcome
        if not without.success:
            with_it = self.measure(f"{name}-with-scratch", whole).outcome
            if badness(with_it) < badness(without):
                return whole
        self.scratch |= scratch
        if not tree:
            args = ToolArgs(path=", ".join(sorted(scratch))).fields()
            step = leader.recorder.start(Call(Actor.LEADER, "remove_scratch", args, leader.where))
            put_back(leader.recorder.folder, lean, list(scratch))
            leader.recorder.finish(step, {}, True, 0)
        return lean

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Call `function` on the items in parallel. One error stops the rest, and is raised."""

        def guarded(item: T) -> R:
            try:
                return function(item)
            except BaseException:
                self.leader.stopping.set()
                raise

        items = list(items)
        with ThreadPoolExecutor(len(items) or 1) as pool:
            futures = [pool.submit(guarded, item) for item in items]
        for future in futures:
            if (error := future.exception()) and not isinstance(error, Stopped):
                raise error
        return [future.result() for future in futures]

    def _raise_if_stopped(self, side: SideWork | None) -> None:
        self.leader.raise_if_stopped()
        if side and side.called_off.is_set():
            raise Stopped

    def _is_final(self, tape: Tape) -> bool:
        """Whether to reuse the work. If cut short it goes on, unless a builder acted on it."""
        assert tape.stop
        if not tape.stop.cut_short:
            return True
        own_round, acted = None, []
        for other in self._tapes.values():
            if not isinstance(other.job, Build):
                continue
            if other.seq <= tape.seq:
                own_round = other.job.feedback, other.job.conversation
            elif any(isinstance(call, ModelAnswer) or call.tool == CLIENT for call in other.calls):
                acted.append((other.job.feedback, other.job.conversation))
        # Advice is acted on by the next builder, and what was built by the next round.
        is_advice = not isinstance(tape.job, Build | Integrate)
        return any(is_advice or feedback != own_round for feedback in acted)

    def _attempt(
        self,
        request: _Request,
        folder: Worktree | None,
        where: EventContext,
        tape: Tape | None,
        side: SideWork | None,
    ) -> WorkResult:
        leader, recorder = self.leader, self.leader.recorder
        client = None if side else client_of(leader.settings, request.persona)
        body = WorkerStarted(WorkerJob.like(request.job), request.check, request.has_model, client)
        if folder:
            branch, started = recorder.open_branch(folder, body, where)
            where = replace(where, branch=branch)
        else:
            started = recorder.record(body, where)
        where = replace(where.under(started), clock=Heard())
        job, secrets = request.job, leader.project.secrets.values()
        if isinstance(job, Explore | Plan | Inspect | Build):
            # It may be from the tape of a time when a value was not known.
            job = msgspec.structs.replace(job, check=job.check.redacted(secrets))
        # Both quote the project's files.
        if isinstance(job, Explore | Plan | Build):
            job = msgspec.structs.replace(job, context=redact_text(job.context, secrets))
        elif isinstance(job, Measure) and job.diff:
            job = msgspec.structs.replace(job, diff=redact_text(job.diff, secrets))
        # A test that fails for want of a package must fail again on the unchanged code.
        is_baseline = isinstance(job, Measure) and request.tree == leader.base
        assignment = Assignment(
            request.persona,
            job,
            leader.project.root,
            (folder or recorder.folder).root,
            leader.store.paths(request.tree or leader.base),
            request.check,
            leader.sandbox,
            leader.settings,
            request.has_model,
            tape.takes_tools if tape else None,
            self.cache,
            request.check != leader.check,
            self.worktrees.path,
            client,
            secrets,
            guide=self.guide,
            packages=None if is_baseline else self.worktrees.packages,
        )
        steps = load_persona(request.persona, leader.settings, request.has_model).max_steps
        allowance = Allowance(
            leader.budget, request.persona, steps, side.seconds if side else math.inf
        )
        taped = tape.playable if tape else []
        calls = WorkerRecorder(
            recorder, assignment, where, allowance, self._gate(request), taped, leader.remarks
        )
        open_remote = self._open_remote if request.may_run_remotely and not side else None
        if open_remote and folder:
            opening = open_remote(folder, where)
        else:
            watch = partial(self._raise_if_stopped, side)
            opening = WorkerProcess(self._silence_seconds, watch, self._launcher)
        try:
            with opening as worker:
                stop = worker.serve(assignment, calls.answer)
        except (Stopped, KorgError) as error:
            calls.abandon(str(error) or "The run was stopped.")
            raise
        if open_remote:
            repeat_installs(calls.uses, assignment, self.worktrees)
        finished = recorder.record(WorkerFinished(WorkerStop.like(stop)), where)
        if secrets.may_be_in(repr(stop).encode()):
            # As a resume reads it, so that the work which follows from it is found again.
            stop = WorkerFinished.of(finished, leader.ledger).stop.convert(Stop)
        self.uses += calls.uses
        return WorkResult(stop, calls.uses)

    def _gate(self, request: _Request) -> PolicyGate:
        def ask(command: str, reason: str) -> Decision | None:
            # The seq makes each question a new one: a yes is for one call.
            seq, worker = self.leader.ledger.prepare().seq, request.name
            held = ApprovalRequested("command", command=command, reason=reason, worker=worker)
            return self.leader.ask(held.replace(held_at=seq))

        foreign = None if request.check == self.leader.check else request.check
        return PolicyGate(self._rules, ask, foreign)
