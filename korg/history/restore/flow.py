"""Changing the user's folder so that a crash at any point can be finished or undone.

The present is stored, then the intent is recorded, then files change, then the closing event is
recorded. Rewinds, undos and landings all go this way.
"""

from dataclasses import asdict, dataclass

from korg.errors import KorgError, Refusal
from korg.history.read.interrupted import interrupted_restore
from korg.history.read.states import snapshot_of
from korg.history.record.recorder import EventContext, Recorder
from korg.ledger.canonical import Json
from korg.ledger.events import RESTORE_STARTED, RESTORE_UNDONE, REWIND, Event
from korg.workspace.restore.restoring import RestorePlan, edited_since, plan_restore, restore
from korg.workspace.trees.snapshot import Snapshot


@dataclass(frozen=True)
class Closing:
    """The event to record once the files are in place."""

    type: str
    fields: Json


@dataclass(frozen=True)
class Recovery:
    plan: RestorePlan
    # Paths to replace that are as neither end of the restore had them: edits made since.
    edited: list[str]


_UNDONE = Closing(RESTORE_UNDONE, {})


def carry_out(
    recorder: Recorder, plan: RestorePlan, closing: Closing, where: EventContext
) -> Event:
    """Hold the project's lock from before the plan's snapshot. On a failure it is rolled back."""
    # A rewind replaces a half-restored folder whole. Anything else would build on it.
    if closing.type != REWIND and (unfinished := interrupted_restore(recorder.project)):
        raise Refusal(
            f"The restore at event {unfinished.seq} was interrupted, so nothing was changed.",
            "First run `korg rewind --continue` or `korg rewind --abort`.",
        )
    intent = _record_intent(recorder, plan, {"closing": asdict(closing)}, where)
    try:
        restore(recorder.folder, plan)
    except Refusal:
        # korg changed nothing, and a rollback would only revert the edit that caused the refusal.
        _close(recorder, intent, recorder.folder.snapshot(), _UNDONE, where)
        raise
    except (KorgError, OSError, KeyboardInterrupt):
        _resume(recorder, intent, recorder.folder.snapshot(), plan.present, _UNDONE)
        raise
    after = recorder.folder.snapshot_after(plan.present, plan.work.altered_folders())
    return _close(recorder, intent, after, closing, where)


def require_approved(plan: RestorePlan, approved: RestorePlan) -> None:
    if (plan.changes, plan.private) != (approved.changes, approved.private):
        raise Refusal(
            "The folder changed after the preview, so nothing was restored.",
            "Run the command again.",
        )


def plan_recovery(recorder: Recorder, intent: Event, *, finish: bool) -> Recovery:
    """What finishing or undoing would do. No event is recorded and no file changes."""
    began, target = snapshot_of(intent), Snapshot(**intent.body["target"])
    with recorder.project.lock.held():
        present = recorder.folder.snapshot()
        plan = plan_restore(recorder.folder, present, target if finish else began, began)
    return Recovery(plan, edited_since(recorder.folder, plan, (began, target)))


def finish_restore(recorder: Recorder, intent: Event) -> Event:
    closing = Closing(**recorder.ledger.unpack(intent.body["closing"]))
    return _recover(recorder, intent, Snapshot(**intent.body["target"]), closing)


def undo_restore(recorder: Recorder, intent: Event) -> Event:
    return _recover(recorder, intent, snapshot_of(intent), _UNDONE)


def _recover(recorder: Recorder, origin: Event, target: Snapshot, closing: Closing) -> Event:
    with recorder.project.lock.held():
        if recorder.ledger.last(started=origin.seq):
            raise Refusal(
                f"The restore at event {origin.seq} was finished or undone meanwhile.",
                "`korg log` shows which.",
            )
        return _resume(recorder, origin, recorder.observe(), target, closing)


def _resume(
    recorder: Recorder, origin: Event, present: Snapshot, target: Snapshot, closing: Closing
) -> Event:
    """The folder may have been edited since `origin`, so the present is recorded again."""
    where = EventContext(origin.seq if origin.session == recorder.session else None)
    plan = plan_restore(recorder.folder, present, target, begun_from=snapshot_of(origin))
    _record_intent(recorder, plan, {"resumes": origin.seq}, where)
    restore(recorder.folder, plan)
    return _close(recorder, origin, recorder.folder.snapshot(), closing, where)


def _record_intent(
    recorder: Recorder, plan: RestorePlan, fields: Json, where: EventContext
) -> Event:
    snapshots = {"before": asdict(plan.present), "target": asdict(plan.target)}
    return recorder.record(RESTORE_STARTED, fields | snapshots, where)


def _close(
    recorder: Recorder, origin: Event, after: Snapshot, closing: Closing, where: EventContext
) -> Event:
    """Its changes are those of the whole restore, however many attempts that took."""
    difference = recorder.difference(snapshot_of(origin), after)
    return recorder.record(
        closing.type, closing.fields | difference | {"started": origin.seq}, where
    )
