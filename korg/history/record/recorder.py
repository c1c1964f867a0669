"""Writes a session's events to the ledger, with a snapshot before and after each step."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from uuid import uuid4

from korg.errors import Refusal
from korg.history.events import (
    IDLE,
    Actor,
    AgentToolCall,
    Body,
    Closing,
    Fields,
    Gap,
    SessionResult,
    StepStarted,
    WorkerStarted,
)
from korg.history.project import Project, present
from korg.history.read import pause_at, snapshot_of
from korg.history.record.background import (
    await_background,
    note_too_many,
    refuse_too_many,
    start_background,
)
from korg.history.record.calls import Call, EventContext, RecordedFolder, Step
from korg.history.record.named import store_named_paths, tracked_paths, with_named
from korg.history.record.observing import Observer
from korg.history.record.reach import folders_holding, folders_reached
from korg.history.record.size import settings_of
from korg.history.record.space import due_warning, scan_cache, tie_to_history
from korg.history.record.steps import (
    NEVER_ENDED,
    differ,
    open_steps_of,
    with_outcome,
    with_own_outcome,
    without_outcome,
)
from korg.history.record.upkeep import after_recording
from korg.ledger.canonical import Json
from korg.ledger.events import PROMPT, SESSION_COMPLETE, Event, start_id
from korg.settings import SnapshotSettings, StoreSettings
from korg.workspace.objects import OutOfTime, OverBudget, TooManyFiles
from korg.workspace.scan import Folder, Progress
from korg.workspace.trees import Snapshot


def new_session(kind: str) -> str:
    return f"{kind}-{os.urandom(4).hex()}"


@contextmanager
def recording(
    project: Project,
    settings: SnapshotSettings,
    session: str,
    recorded_by: Actor,
    progress: Progress | None = None,
    folder: Folder | None = None,
) -> Iterator["Recorder"]:
    """A recorder for `session`, which counts as running until the block ends.

    With `progress` to show, it first waits for a snapshot that is being taken in the background.
    """
    if progress:
        await_background(project, progress)
    with present(project, session):
        recorder = Recorder(project, settings, session, progress, recorded_by, folder)
        yield recorder
    if project.ledger.last(session=session):
        recorder.rest()


class Recorder:
    """Writes one session's events. Safe from several threads.

    Open it with `recording`. A hook makes one directly, as its session outlives its process.
    """

    def __init__(
        self,
        project: Project,
        settings: SnapshotSettings,
        session: str,
        progress: Progress | None,
        recorded_by: Actor,
        folder: Folder | None = None,
        limits: StoreSettings | None = None,
    ) -> None:
        """`folder` is the project's own, from a caller that keeps it for many recorders.

        Without the store's `limits`, each snapshot reads them anew.
        """
        self.project = project
        self.ledger = project.ledger
        self.folder = folder or Folder(
            project.root, project.store, settings, scan_cache(project), restorable=True
        )
        tie_to_history(self.folder, project)
        self.warn: Callable[[str], None] = _to_stderr
        self.session = session
        self._recorded_by = recorded_by
        # Callers may replace `warn` later.
        self._observer = Observer(
            project,
            self.folder,
            session,
            progress,
            self.record,
            lambda text: self.warn(text),
            limits,
        )

    @property
    def folder_id(self) -> str:
        """The id under which the ledger holds the snapshots of `folder`."""
        return self.ledger.folder_id

    def record(
        self, body: Body, where: EventContext = EventContext(), source_id: str | None = None
    ) -> Event:
        """Append one event to the session. A repeated `source_id` returns the earlier event."""
        branch = where.branch
        return self.ledger.append(
            body.to_draft(
                self.session,
                parent=where.parent,
                branch=branch.id if branch else None,
                speculative=branch is not None,
                source_id=source_id,
                recorded_by=self._recorded_by,
                tags=where.tags,
                heard=where.clock.tick if where.clock else None,
            )
        )

    def record_with_snapshot(
        self, body: Closing, where: EventContext, source_id: str | None = None
    ) -> Event:
        """Record `body` with the folder as it is now. No change is credited to it."""
        with self.project.lock.held():
            after, reason = self._try_snapshot(None)
            return self.record(body.replace(after=after, no_snapshot=reason), where, source_id)

    def call(
        self, call: Call, result: Json | Fields, success: bool = True, duration_ms: int = 0
    ) -> Event:
        """Record a call that cannot have changed a file."""
        return self.record(call.ended(result, success, duration_ms), call.where, call.source_id)

    def witness(
        self, call: Call, result: Json | Fields, success: bool = True, duration_ms: int = 0
    ) -> Event:
        """Record a call with the folder as it is now. No change is credited to the call."""
        body = call.ended(result, success, duration_ms)
        return self.record_with_snapshot(body, call.where, call.source_id)

    def prompt(self, text: str, details: Json | None = None) -> Event:
        """Record what the user asked for, with the folder as it was at that moment.

        A run cannot do without that snapshot, so it is refused if there is no room for one.
        """
        args = {"prompt": text} | (details or {})
        with self.project.lock.held():
            now = self.observe_or_refuse("A run needs snapshots, so this one did not start.")
            return self.record(AgentToolCall(Actor.USER, PROMPT, args, {}, after=now))

    def start(self, call: Call, lapses_after: int | None = None) -> Step:
        """Record that a call which may write begins. The lock is not held while it runs.

        A step ends with its process. One that `lapses_after` so many seconds belongs to no
        process, and any recorder of the session may close it.
        """
        with self.project.lock.held():
            if not call.where.branch:
                reached = folders_reached(self.project, call.args)
                for other in {*reached, *folders_holding(self.project, call.writes)}:
                    if other is not self.project and other.root.is_dir():
                        self._in(other).look()
            before, reason = self._try_snapshot(call.where.branch, self.folder.finish_check())
            named = store_named_paths(self.project, call.writes, before)
            body = StepStarted(
                call.agent, call.tool, call.args, before, reason, lapses_after, named
            )
            if lapses_after and call.writes and before:
                body = body.replace(writes=tracked_paths(self.project, call.writes, before))
            start = self.record(body, call.where, call.source_id and start_id(call.source_id))
            self._observer.open_steps.add(start.seq)
        return Step(call, start)

    def finish(self, step: Step, result: Json | Fields, success: bool, duration_ms: int) -> Event:
        """Close a step with its result and the files that it changed."""
        return self._close(step, step.call.ended(result, success, duration_ms), step.call.source_id)

    def finish_late(
        self, step: Step, result: Json | Fields, success: bool, duration_ms: int
    ) -> Event:
        """Record the end of a step that a gap has closed. Only its named paths are its own."""
        call = step.call
        if (other := self.project.folder_of(step.start)) is not self.project:
            return self._in(other).finish_late(step, result, success, duration_ms)
        with self.project.lock.held():
            after, reason = self._try_snapshot(None)
            body = call.ended(result, success, duration_ms).replace(after=after, no_snapshot=reason)
            body = with_named(self.project, body, step.start)
            return self.record(body, call.where, call.source_id)

    def abandon(self, step: Step, reason: str) -> Event:
        """Close a step whose result will never be known."""
        return self._close(step, Gap(reason))

    def close_unended(self, start: Event, because: str, ended: float | None = None) -> Event:
        """Close a hook's step whose end was not reported. `ended` is its time, if that is known."""
        begun = StepStarted.of(start, self.ledger)
        step = Step(Call(begun.agent, begun.tool, {}, EventContext(start.seq)), start)
        gap = Gap(f"{NEVER_ENDED} {because}", timed=None if ended is None else True)
        return self._close(step, gap, ended=ended)

    def refuse(self, step: Step, result: Json | Fields) -> Event:
        """Close a step that was declined before it ran."""
        if (other := self.project.folder_of(step.start)) is not self.project:
            return self._in(other).refuse(step, result)
        with self.project.lock.held():
            body = without_outcome(self.project, step.call.ended(result, False, 0), step.start)
            return self.record(body, step.call.where, step.call.source_id)

    def open_branch(
        self, folder: Folder, started: WorkerStarted, where: EventContext
    ) -> tuple[RecordedFolder, Event]:
        """Record the first event of a worker's worktree, with its first snapshot."""
        branch = RecordedFolder(str(uuid4()), folder)
        with self.project.lock.held():
            started = started.replace(after=self._observer.limited(branch))
            return branch, self.record(started, replace(where, branch=branch))

    def take(self) -> Snapshot:
        """Snapshot the project and show the progress. No limit applies, and nothing is recorded."""
        return self._observer.take(None)

    def observe(self, taken: Snapshot | None = None, as_of: int | None = None) -> Snapshot:
        """Snapshot the project, and record what changed there while no step was running.

        No limit applies, as a restore must store the present on any disk; `look` keeps to them.
        Hold the project's lock until the event that uses the snapshot is recorded. `taken` is a
        snapshot that the caller has just taken under that lock, and `as_of` is its check's mark.
        """
        self.ledger.prepare()
        return self._observer.account(None, taken or self.take(), as_of)

    def observe_or_refuse(self, refusal: str) -> Snapshot:
        """`observe` within the limits on disk space, for what cannot do without a snapshot."""
        self.ledger.prepare()
        try:
            return self._observer.account(None, self._observer.limited(None))
        except OverBudget as limit:
            raise Refusal(f"{refusal} {limit.message}", limit.hint) from None

    def store_ahead(self, seconds: float, on_slow: Callable[[], None]) -> None:
        """Stores the folder, so that the next snapshot is quick. Do not hold the project's lock.

        After `seconds` it calls `on_slow` and waits for a process that outlives this one. A folder
        with too many files is refused.
        """
        with self.project.lock.held():
            note_too_many(self.project, None)
            try:
                self._observer.limited(None, seconds)
                return
            except OutOfTime:
                start_background(self.project)
            except TooManyFiles:
                raise
            except OverBudget:
                return
        on_slow()
        await_background(self.project, self._observer.progress)
        with self.project.lock.held():
            refuse_too_many(self.project)

    def look(self) -> str | None:
        """`observe` within the limits. Returns why no snapshot was taken, if none was."""
        return self._try_snapshot(None)[1]

    def look_late(self) -> None:
        """`look`, with what the folder's pending check finds."""
        self._try_snapshot(None, self.folder.finish_check())

    def end(
        self, agent: str, where: EventContext = EventContext(), answer: str | None = None
    ) -> None:
        """Record that an agent's turn or session ended normally, which says nothing of success."""
        with self.project.lock.held():
            last = self.ledger.last(session=self.session)
            # A prompt that a transcript gave ahead of its hook begins the next turn.
            ahead = last and last.tool == PROMPT and last.imported
            if last and last.tool != SESSION_COMPLETE and not ahead:
                result = SessionResult(stop=IDLE, answer=answer)
                self.call(Call(agent, SESSION_COMPLETE, {}, where), result)

    def rest(self) -> None:
        """Look after the store, when a turn or the session ends. Do not hold the project's lock."""
        settings = settings_of(self.project)
        if warning := due_warning(self.project, settings.store):
            self.warn(warning)
        after_recording(self.project, settings)

    def _try_snapshot(
        self, branch: RecordedFolder | None, as_of: int | None = None
    ) -> tuple[Snapshot | None, str | None]:
        """A snapshot within the limits, or else the reason why there is none."""
        self.ledger.prepare()
        now = self._observer.attempt(branch)
        if isinstance(now, str):
            return None, now
        return self._observer.account(branch, now, as_of), None

    def _close(
        self, step: Step, body: Closing, source_id: str | None = None, ended: float | None = None
    ) -> Event:
        """Closes the step in the folder where it began, which its agent may have left since."""
        if step.call.where.branch:
            return self._close_here(step, body, source_id)
        if (other := self.project.folder_of(step.start)) is not self.project:
            return self._in(other)._close(step, body, source_id, ended)
        with self.project.lock.held():
            for other, works_there in folders_reached(self.project, step.call.args).items():
                self._in(other)._take_part(step, body, works_there)
            return self._close_here(step, body, source_id, ended)

    def _in(self, other: Project) -> "Recorder":
        """This session's recorder for another folder of the history."""
        other.secrets.may_walk = self.project.secrets.may_walk
        recorder = Recorder(
            other, settings_of(other).snapshot, self.session, None, self._recorded_by
        )
        recorder.warn, recorder.folder.patience = self.warn, self.folder.patience
        recorder._observer.open_steps = self._observer.open_steps
        return recorder

    def _take_part(self, step: Step, body: Closing, works_here: bool) -> None:
        """Records what a step of another folder did to this one, as a step of its own here.

        If somebody else may have made the changes, they are credited to nobody.
        """
        ledger, call, is_gone = self.ledger, step.call, self.folder.is_gone()
        last = ledger.last(snapshot_of=self.folder_id) if works_here or is_gone else None
        if (
            not last
            or last.seq > step.start.seq
            or open_steps_of(ledger, self.folder_id)
            or pause_at(ledger)
        ):
            if last or not is_gone:
                self.look()
            return
        before, now = snapshot_of(last), self._observer.attempt(None)
        if not isinstance(now, str) and differ(self.project, before, now):
            where = EventContext(step.start.seq)
            start = self.record(StepStarted(call.agent, call.tool, call.args, before), where)
            self.record(with_outcome(self.project, body, start, now), where)

    def _close_here(
        self, step: Step, body: Closing, source_id: str | None, ended: float | None = None
    ) -> Event:
        start, where = step.start, step.call.where
        with self.project.lock.held():
            self.folder.finish_check()
            after = self._observer.attempt(where.branch)
            if isinstance(after, str):
                body = body.replace(started=start.seq, no_snapshot=after)
                body = with_named(self.project, body, start)
            elif isinstance(body, Gap):
                body = with_own_outcome(self.project, self.folder, body, start, after, ended)
            else:
                body = with_outcome(self.project, body, start, after)
                body = with_named(self.project, body, start)
            event = self.record(body, where, source_id)
            self._observer.open_steps.discard(start.seq)
        return event


def _to_stderr(message: str) -> None:
    print(f"korg: {message}", file=sys.stderr)
