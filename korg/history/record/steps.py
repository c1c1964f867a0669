"""What a step changed and who else could have, and the gaps of steps that never ended."""

from collections.abc import Container
from dataclasses import asdict

from korg.history.project.presence import is_unowned, step_is_running
from korg.history.project.projects import Project
from korg.history.read.pauses import NO_SNAPSHOT, pause_between
from korg.history.read.states import changes_field, snapshot_of
from korg.ledger.canonical import Json
from korg.ledger.events import FILES_CHANGED, GAP, Draft, Event
from korg.ledger.ledger import Ledger
from korg.workspace.objects.database import BadObject
from korg.workspace.trees.diff import changes
from korg.workspace.trees.meta import same_files
from korg.workspace.trees.snapshot import Snapshot


def difference(project: Project, before: Snapshot, after: Snapshot) -> Json:
    changed = changes(project.store, before.tree, after.tree)
    return {"after": asdict(after), "changes": changes_field(changed)}


def outcome(project: Project, start: Event, after: Snapshot) -> Json:
    """The fields of the event that closes `start`. One that met a pause is credited nothing."""
    if reason := why_unknown(project.ledger, start):
        credit_nobody(project, after)
        return {"started": start.seq, NO_SNAPSHOT: reason}
    fields = {"started": start.seq} | difference(project, snapshot_of(start), after)
    overlapping = _overlapping(project.ledger, start)
    return fields | {"shared_with": overlapping} if overlapping else fields


def why_unknown(ledger: Ledger, start: Event) -> str | None:
    """Why the changes of the step that is still open cannot be known, if that is so."""
    if NO_SNAPSHOT in start.body:
        return str(start.body[NO_SNAPSHOT])
    pause = None if start.speculative else pause_between(ledger, start.seq)
    return pause.body["reason"] if pause else None


def credit_nobody(project: Project, now: Snapshot) -> None:
    """Record what changed in the project's folder since its last snapshot, and end any pause."""
    ledger = project.ledger
    last = ledger.last(snapshot_of=ledger.id)
    pause = pause_between(ledger, last.seq if last else 0)
    fields: Json = {"ends_gap": pause.seq} if pause else {}
    if last is None:
        ledger.append(Draft(FILES_CHANGED, fields | {"first": True, "after": asdict(now)}))
        return
    then = snapshot_of(last)
    try:
        if pause or differ(project, then, now):
            ledger.append(Draft(FILES_CHANGED, fields | difference(project, then, now)))
    except BadObject as error:
        # Otherwise one lost tree would stop all recording for good.
        reason = f"What changed since event {last.seq} is unknown. {error.message}"
        ledger.append(Draft(GAP, fields | {"reason": reason, "after": asdict(now)}))


def differ(project: Project, then: Snapshot, now: Snapshot) -> bool:
    return then != now and not same_files(project.store, then, now)


def open_steps_of(ledger: Ledger, branch_id: str | None) -> list[Event]:
    return [start for start in ledger.open_steps() if start.branch == branch_id]


def close_dead_steps(
    project: Project, branch_id: str, now: Snapshot, session: str, running: Container[int]
) -> None:
    """`running` are the caller's own steps. Its presence says nothing of its session's others."""
    for start in project.ledger.open_steps():
        unowned = is_unowned(start)
        inherited = start.session == session and not unowned
        if start.seq in running or (not inherited and step_is_running(project, start)):
            continue
        reason = {
            "reason": "The agent never reported the step's end."
            if unowned
            else "The step's process ended before it did."
        }
        if start.branch == branch_id:
            try:
                fields = outcome(project, start, now)
            except BadObject as error:
                fields = {"started": start.seq, NO_SNAPSHOT: error.message}
            record_gap(project.ledger, start, reason | fields)
        elif start.speculative:
            record_gap(project.ledger, start, reason | {"started": start.seq})


def record_gap(ledger: Ledger, start: Event, fields: Json) -> None:
    """In the session of `start`, and through its door, whoever noticed."""
    door = start.metadata["actor_id"]
    ledger.append(
        Draft(GAP, fields, start.session, start.seq, start.branch, start.speculative, None, door)
    )


def _overlapping(ledger: Ledger, start: Event) -> list[int]:
    """The other steps that could have written to this step's branch while it ran."""
    seqs = {other.seq for other in open_steps_of(ledger, start.branch)}
    for event in ledger.find(branch=str(start.branch), after=start.seq):
        if event.started and (event.snapshot or NO_SNAPSHOT in event.body):
            seqs.add(event.started)
    return sorted(seqs - {start.seq})
