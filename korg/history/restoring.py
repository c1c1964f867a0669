"""Changing the user's folder so that a crash at any point can be finished or undone.

The present is stored, then the intent is recorded, then files change, then the closing event is
recorded. Rewinds and landings both go this way.
"""

from dataclasses import asdict, dataclass

from korg.errors import KorgError, Refusal
from korg.history.projects import Project
from korg.history.recorder import Recorder, Where
from korg.history.states import snapshot_of
from korg.ledger.canonical import Json
from korg.ledger.events import RESTORE_STARTED, RESTORE_UNDONE, Event
from korg.ledger.ledger import Ledger
from korg.workspace.restore import Plan, plan_restore, restore
from korg.workspace.snapshot import Snapshot


@dataclass(frozen=True)
class Closing:
    """The event to record once the files are in place."""

    type: str
    fields: Json


_UNDONE = Closing(RESTORE_UNDONE, {})


def carry_out(recorder: Recorder, plan: Plan, closing: Closing, where: Where) -> Event:
    """Hold the project's lock from before the plan's snapshot. On a failure it is rolled back."""
    intent = _record_intent(recorder, plan, {"closing": asdict(closing)}, where)
    try:
        restore(recorder.folder, plan)
    except Refusal:
        # korg changed nothing, and a rollback would only revert the edit that caused the refusal.
        _close(recorder, intent, _UNDONE, where)
        raise
    except (KorgError, OSError, KeyboardInterrupt):
        _resume(recorder, intent, recorder.folder.snapshot(), plan.present, _UNDONE)
        raise
    return _close(recorder, intent, closing, where)


def interrupted_restore(project: Project) -> Event | None:
    """The intent of a rewind or landing that a crash left half done."""
    if _unclosed_intent(project.ledger) is None:
        return None
    # A restore that is still under way holds this lock.
    with project.lock.held():
        return _unclosed_intent(project.ledger)


def finish_restore(recorder: Recorder, intent: Event) -> Event:
    closing = Closing(**recorder.ledger.unpack(intent.body["closing"]))
    return _recover(recorder, intent, Snapshot(**intent.body["target"]), closing)


def undo_restore(recorder: Recorder, intent: Event) -> Event:
    return _recover(recorder, intent, snapshot_of(intent), _UNDONE)


def _unclosed_intent(ledger: Ledger) -> Event | None:
    """A later restore that was carried through leaves nothing of an earlier one to finish."""
    for intent in ledger.find(type=RESTORE_STARTED, newest_first=True):
        origin = ledger.event(intent.body["resumes"]) if "resumes" in intent.body else intent
        closed = ledger.last(started=origin.seq)
        if closed is None:
            return origin
        if closed.type != RESTORE_UNDONE:
            break
    return None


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
    where = Where(origin.seq if origin.session == recorder.session else None)
    plan = plan_restore(recorder.folder, present, target, begun_from=snapshot_of(origin))
    _record_intent(recorder, plan, {"resumes": origin.seq}, where)
    restore(recorder.folder, plan)
    return _close(recorder, origin, closing, where)


def _record_intent(recorder: Recorder, plan: Plan, fields: Json, where: Where) -> Event:
    snapshots = {"before": asdict(plan.present), "target": asdict(plan.target)}
    return recorder.record(RESTORE_STARTED, fields | snapshots, where)


def _close(recorder: Recorder, origin: Event, closing: Closing, where: Where) -> Event:
    """Its changes are those of the whole restore, however many attempts that took."""
    difference = recorder.difference(snapshot_of(origin), recorder.folder.snapshot())
    return recorder.record(
        closing.type, closing.fields | difference | {"started": origin.seq}, where
    )
