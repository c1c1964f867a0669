"""Changing the user's folder so that a crash at any point can be finished or undone.

The present is stored, then the intent is recorded, then files change, then the closing event is
recorded. Rewinds and landings both go this way.
"""

from dataclasses import asdict, dataclass

from korg.errors import KorgError
from korg.history.presence import is_running
from korg.history.projects import Project
from korg.history.recorder import Recorder, Where
from korg.history.states import snapshot_of
from korg.ledger.canonical import Json
from korg.ledger.events import RESTORE_STARTED, RESTORE_UNDONE, Event
from korg.workspace.restore import Plan, plan_restore, restore
from korg.workspace.snapshot import Snapshot


@dataclass(frozen=True)
class Closing:
    """The event to record once the files are in place."""

    type: str
    fields: Json


def carry_out(recorder: Recorder, plan: Plan, closing: Closing, where: Where) -> Event:
    """Hold the project's lock from before the plan's snapshot. On a failure it is rolled back."""
    intent = _record_intent(recorder, plan, {"closing": asdict(closing)}, where)
    try:
        restore(recorder.folder, plan)
    except (KorgError, OSError, KeyboardInterrupt):
        _resume(recorder, intent, plan.present, Closing(RESTORE_UNDONE, {}))
        raise
    return _close(recorder, intent, plan, closing, where)


def interrupted_restore(project: Project) -> Event | None:
    """The intent of a rewind or landing that a crash left half done."""
    ledger = project.ledger
    intent = ledger.last(type=RESTORE_STARTED)
    if intent is None or is_running(project, intent.session):
        return None
    origin = ledger.event(intent.body.get("resumes", intent.seq))
    return None if ledger.last(started=origin.seq) else origin


def finish_restore(recorder: Recorder, intent: Event) -> Event:
    closing = Closing(**recorder.ledger.unpack(intent.body["closing"]))
    return _resume(recorder, intent, Snapshot(**intent.body["target"]), closing)


def undo_restore(recorder: Recorder, intent: Event) -> Event:
    return _resume(recorder, intent, snapshot_of(intent), Closing(RESTORE_UNDONE, {}))


def _resume(recorder: Recorder, origin: Event, target: Snapshot, closing: Closing) -> Event:
    where = Where(origin.seq if origin.session == recorder.session else None)
    with recorder.project.lock.held():
        # The folder may have been edited since, so the present is stored again.
        plan = plan_restore(recorder.folder, recorder.observe(), target)
        _record_intent(recorder, plan, {"resumes": origin.seq}, where)
        restore(recorder.folder, plan)
        return _close(recorder, origin, plan, closing, where)


def _record_intent(recorder: Recorder, plan: Plan, fields: Json, where: Where) -> Event:
    snapshots = {"before": asdict(plan.present), "target": asdict(plan.target)}
    return recorder.record(RESTORE_STARTED, fields | snapshots, where)


def _close(recorder: Recorder, origin: Event, plan: Plan, closing: Closing, where: Where) -> Event:
    difference = recorder.difference(plan.present, recorder.folder.snapshot())
    return recorder.record(
        closing.type, closing.fields | difference | {"started": origin.seq}, where
    )
