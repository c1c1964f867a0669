"""The one flow through which korg changes the user's folder.

The present is stored, then the intent is recorded, then files change, then the closing event is
recorded. So a crash at any point can be finished or taken back.
"""

import hashlib
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from msgspec import structs

from korg.errors import KorgError, Refusal
from korg.history.events import (
    Actor,
    AgentToolCall,
    AnyEvent,
    Closing,
    LedgerRewind,
    Loss,
    RestoreStarted,
    RestoreUndone,
    body_of,
)
from korg.history.project import Project, require_same_repository
from korg.history.read import describe, entry_of, interrupted_restore
from korg.history.record import (
    EventContext,
    Recorder,
    never_ran,
    open_steps_of,
    with_changes,
    with_copies,
)
from korg.history.restore.borrowing import borrowed_snapshot
from korg.history.restore.elsewhere import with_worktrees
from korg.history.restore.named import recover_named, way_back
from korg.history.restore.operation import Operation, Present, Title, TitledOperation
from korg.history.restore.previews import Preview, Remark
from korg.history.restore.repositories import with_repositories
from korg.ledger.events import Event
from korg.text import one_line, some
from korg.workspace.paths import split
from korg.workspace.restore import (
    Outdated,
    RestorePlan,
    is_restored,
    plan_recovery,
    restore,
    restore_named,
)
from korg.workspace.trees import Snapshot, changes

# A file that is saved during a rollback stops that attempt, and the next one leaves it alone.
_ROLLBACK_ATTEMPTS = 3
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Restored(NamedTuple):
    """The event that closed a restore, and what the restore did."""

    event: Event
    preview: Preview


class NothingRestored(Refusal):
    """None of what was asked for can be restored. Nothing is recorded, so it can be tried again."""

    def __init__(self, preview: Preview) -> None:
        commands = [one_line(ref.command) for ref in preview.moved_refs if ref.lost and ref.command]
        store = "`korg status` lists what is not stored; `[snapshot]` in korg.toml can store more."
        super().__init__(
            f"korg cannot restore {some(sorted(preview.unrestored))}, so nothing was changed.",
            f"Git can: `{'; '.join(commands)}`." if commands else store,
        )
        self.preview = preview


def preview(recorder: Recorder, operation: Operation) -> Preview:
    """What `operation` would do to the recorder's folder. Nothing is recorded or changed."""
    with operation.other_lock(), recorder.project.lock.held():
        return _plan(recorder, operation)[1]


def apply(
    recorder: Recorder,
    operation: Operation,
    by: Actor,
    approved: str | None = None,
    last_check: Callable[[Preview], None] | None = None,
) -> Restored:
    """Carries `operation` out. If that fails or is interrupted, what it wrote is rolled back.

    `approved` is the digest of a preview that the user saw. If the operation would do anything
    else by now, it is refused. `last_check` may refuse the final plan too.
    """
    with operation.other_lock(), recorder.project.lock.held():
        # Planned before anything is recorded, so that a refusal leaves the ledger alone too.
        present, planned = _plan(recorder, operation)
        if approved not in (None, planned.digest):
            raise Refusal(
                "The folder changed after the preview, so nothing was restored.",
                "Look at a new preview, or run the command again.",
            )
        if planned.is_futile:
            raise NothingRestored(planned)
        if last_check:
            last_check(planned)
        recorder.observe(present.snapshot, present.as_of)
        if planned.plan.work.new_root:
            present.project.folder_list().keep(present.project.linked)
        closing = operation.closing(present, planned, by)
        closing = closing.replace(lost=[Loss(*each) for each in planned.plan.lost.items()] or None)
        if not planned.resumes:
            named = planned.plan.named
            closing = with_copies(present.project, closing, named.present, named.target)
        return Restored(_carry_out(present, planned, closing, by), planned)


def _plan(recorder: Recorder, operation: Operation) -> tuple[Present, Preview]:
    """Snapshots the present, plans `operation`, and adds what cannot come back and the digest."""
    project = recorder.project
    if not operation.after_interruption and (intent := interrupted_restore(project)):
        raise Refusal(
            f"The restore that began at event {intent.seq} was interrupted, "
            "so nothing was changed.",
            "`korg rewind --continue` finishes it; `korg rewind --abort` undoes it.",
        )
    require_same_repository(project)
    present, planned = _plan_from_true_bytes(recorder, operation)
    plan = planned.plan
    unrestored = {path: f"never stored ({reason})" for path, reason in plan.lost.items()}
    unrestored |= dict.fromkeys(plan.forgotten, "`korg forget` erased the version needed")
    unrestored |= plan.collisions
    planned = replace(planned, unrestored=unrestored | planned.unrestored | plan.named.unrestored)
    planned = with_worktrees(project, with_repositories(project.root, planned))
    effect: tuple[object, ...]
    effect = planned.target, planned.details, sorted(plan.work.files.items()), plan.adjusted
    effect += sorted(plan.named.work.files.items()), plan.repositories
    # The salt keeps anyone who sees the digest from testing guesses of private files against it.
    digest = hashlib.sha256(project.store.salt() + ascii(effect).encode()).hexdigest()[:24]
    return present, replace(planned, digest=digest, running=_running(present))


def _plan_from_true_bytes(recorder: Recorder, operation: Operation) -> tuple[Present, Preview]:
    """The present, and its plan. A file that turns out to differ from it is read again."""
    snapshot, as_of = borrowed_snapshot(recorder, checked=True)
    reread: set[str] = set()
    while True:
        present = Present(recorder, snapshot or recorder.take(), operation.ended, as_of)
        try:
            return present, operation.plan(present)
        # A watcher misses some writes, and one through mmap may leave a file's times alone.
        except Outdated as error:
            if error.path in reread:
                raise
            reread.add(error.path)
            recorder.folder.distrust_folder(split(error.path)[0])
            snapshot = None


def _running(present: Present) -> dict[int, str]:
    """The steps of other sessions that are under way in the folder."""
    recorder = present.recorder
    if not recorder.ledger.open_steps():
        # A ledger that is still empty has no id to ask by.
        return {}
    project, starts = recorder.project, open_steps_of(recorder.ledger, recorder.folder_id)
    entries = (
        entry_of(project, start)
        for start in starts
        if start.session != recorder.session
        and not (start.seq in present.ended or never_ran(project, start))
    )
    return {
        entry.seq: one_line(str(structs.replace(describe(entry), trouble="")), 60)
        for entry in entries
        if entry.tool and entry.unclosed == "running"
    }


def _carry_out(present: Present, planned: Preview, closing: Closing, by: Actor) -> Event:
    """Records the intent, changes the files and records `closing`, or else rolls back."""
    recorder, plan, resumed = present.recorder, planned.plan, planned.resumes
    cause = resumed.event if resumed else planned.cause
    where = EventContext(cause.seq if cause and cause.session == recorder.session else None)
    written: set[str] = set()
    with Interrupts() as interrupts:
        started = RestoreStarted(plan.present, plan.target, closing)
        if resumed:
            started = started.replace(closing=None, resumes=resumed.event.seq)
        intent = recorder.record(started, where)
        try:
            with interrupts.allowed():
                restore(present.folder, plan, written)
                after = _own_result(recorder, plan)
        except BaseException as error:
            # A recovery that fails leaves the first restore open, to be recovered again.
            if resumed:
                raise
            try:
                try:
                    restore_named(present.folder, way_back(present, plan.named))
                finally:
                    _roll_back(recorder, intent, plan, written)
            except (KorgError, OSError):
                raise _left_open(error) from error
            undone = RestoreUndone(by, started=intent.seq, after=present.snapshot, changes=[])
            recorder.record(undone, EventContext(intent.seq))
            raise
        if resumed:
            return recorder.record(resumed_closing(present, resumed, closing, after), where)
        closing = with_changes(present.project, closing, plan.present, after)
        return recorder.record(closing.replace(started=intent.seq), where)


def _left_open(error: BaseException) -> KorgError:
    """The error for a restore that `error` stopped, and whose rollback failed too."""
    stopped = f"The restore stopped: {one_line(str(error)) or 'interrupted'}."
    return KorgError(
        error.message if isinstance(error, KorgError) else stopped,
        "Some files stay changed. `korg rewind --continue` finishes the restore; "
        "`korg rewind --abort` undoes it.",
    )


def _own_result(recorder: Recorder, plan: RestorePlan) -> Snapshot:
    """The folder as the restore left it, without what somebody saved while it ran.

    The next snapshot then records such a save as an edit of its own.
    """
    folder, around_git = recorder.folder, (split(lost.path)[0] for lost in plan.repositories)
    altered = {*plan.work.altered_folders(), *around_git}
    after, _ = borrowed_snapshot(recorder, checked=False)
    after = after or folder.snapshot_after(plan.present, altered)
    return after if is_restored(folder, plan.present, plan.target, after) else plan.target


def _roll_back(recorder: Recorder, intent: Event, plan: RestorePlan, written: set[str]) -> None:
    """Takes back the paths in `written` that still hold what the restore wrote."""
    folder = recorder.folder

    def attempt() -> None:
        back, _ = plan_recovery(folder, folder.snapshot(), plan.target, plan.present, written)
        started = RestoreStarted(back.present, back.target, resumes=intent.seq)
        recorder.record(started, EventContext(intent.seq))
        restore(folder, back)

    if written:
        for _ in range(_ROLLBACK_ATTEMPTS - 1):
            with suppress(KorgError):
                attempt()
                return
        attempt()


class Interrupts:
    """Holds back the signals that Python handles, except in `allowed`, and delivers them later.

    Once a handler has raised, further signals wait, so a second Ctrl-C cannot stop a rollback.
    """

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._waiting: set[int] = set()
        self._allowed = False

    def __enter__(self) -> Self:
        # No other thread runs a handler.
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if callable(signal.getsignal(number)):
                    self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self._deliver()

    @contextmanager
    def allowed(self) -> Iterator[None]:
        try:
            self._deliver()
            yield
        finally:
            self._allowed = False

    def _receive(self, number: int, _: object) -> None:
        self._waiting.add(number)
        if self._allowed:
            self._deliver()

    def _deliver(self) -> None:
        self._allowed = False
        while self._waiting:
            number = self._waiting.pop()
            self._handlers[number](number, None)
        self._allowed = True


@dataclass(frozen=True)
class Recovery(TitledOperation):
    """`korg rewind --continue` if `finish`, and else `korg rewind --abort`."""

    intent: Event
    finish: bool

    after_interruption = True

    def title(self, project: Project) -> Title:
        verb, seq = "Finish" if self.finish else "Undo", self.intent.seq
        return Title(f"{verb} the restore that began at event {seq}", seq)

    def plan(self, present: Present) -> Preview:
        ledger = present.project.ledger
        if ledger.last(started=self.intent.seq):
            raise Refusal(
                f"The restore at event {self.intent.seq} was finished or undone meanwhile.",
                "`korg log` shows which.",
            )
        started = RestoreStarted.of(self.intent, ledger)
        ends = (started.before, started.target) if self.finish else (started.target, started.before)
        plan, edited = plan_recovery(present.folder, present.snapshot, *ends)
        plan = recover_named(present, plan, self.intent, self.finish)
        for path in plan.named.clashes:
            del plan.named.unrestored[path]
            edited.append(path)
        note = Remark(f"Kept, as edited since the interruption: {some(edited)}", "warning")
        finishing = started.closing if self.finish else None
        lost = {loss.path: loss.reason for loss in (finishing and finishing.lost) or ()}
        return Preview(
            replace(plan, lost=lost),
            finishing.read_as(AnyEvent).target_seq_id if finishing else None,
            remarks=[note] if edited and not self.finish else [],
            details={"edited": edited},
            unrestored=dict.fromkeys(
                edited if self.finish else (), "edited since the interruption"
            ),
            resumes=started,
        )

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        """A restore that is finished stays the act of whoever began it."""
        ledger = present.project.ledger
        started = RestoreStarted.of(self.intent, ledger)
        # A forgotten reason must not keep it from being finished.
        if self.intent.absent:
            started = body_of(self.intent, ledger).read_as(RestoreStarted)
        begun = started.closing
        return begun if self.finish and begun else RestoreUndone(by)


def resumed_closing(
    present: Present, started: RestoreStarted, closing: Closing, after: Snapshot
) -> Closing:
    """`closing` for a restore that was interrupted. It is credited with no work done since."""
    store, seq = present.project.store, started.event.seq
    if isinstance(closing, RestoreUndone):
        return with_changes(present.project, closing.replace(started=seq), present.snapshot, after)
    # Its changes are those of the whole restore, however many attempts that took.
    intended = set(changes(store, started.before.tree, started.target.tree))
    own = [each for each in changes(store, started.before.tree, after.tree) if each in intended]
    if isinstance(closing, LedgerRewind) and not closing.keeps_after:
        called = AgentToolCall.last(
            present.project.ledger, branch=present.project.folder_id, after=seq
        )
        if called or not is_restored(present.folder, started.before, started.target, after):
            closing = closing.replace(keeps_after=seq)
    return closing.replace(started=seq, after=after, changes=own)
