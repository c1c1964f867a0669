"""Works out what a step changed, and closes as gaps the steps that never ended."""

import os
from collections.abc import Container
from typing import TypeVar

from korg.history.events import Closing, FilesChanged, Gap, Loss
from korg.history.project import Project, is_unowned, step_is_running
from korg.history.read import pause_between, snapshot_of, why_no_snapshot
from korg.history.record.named import with_named
from korg.history.record.unended import never_ran, own_snapshot
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.workspace.git import Repository
from korg.workspace.objects import BadObject
from korg.workspace.scan import Folder
from korg.workspace.trees import Snapshot, changes, repositories_of, same_files

AnyClosing = TypeVar("AnyClosing", bound=Closing)

NEVER_ENDED = "The agent never reported the step's end."


def with_changes(
    project: Project, body: AnyClosing, before: Snapshot, after: Snapshot
) -> AnyClosing:
    """`body` with the snapshot `after`, and with what changed since `before`."""
    if lost := _lost_git(project, before, after):
        standing = [path for path in lost if os.path.lexists(project.root / path)]
        deleted = [path for path in lost if path not in standing]
        body = body.replace(git_deleted=deleted or None, git_replaced=standing or None)
    return body.replace(after=after, changes=changes(project.store, before.tree, after.tree))


def _lost_git(project: Project, then: Snapshot, now: Snapshot) -> list[str]:
    if then.meta == now.meta:
        return []
    old, new = (repositories_of(project.store, each).items() for each in (then, now))
    return sorted(path for path, _ in old - new)


def with_outcome(project: Project, body: AnyClosing, start: Event, after: Snapshot) -> AnyClosing:
    """`body` as the close of the step `start`, with what it changed and what it lost for good.

    If snapshots were paused for a limit while it ran, it is credited with nothing.
    """
    if reason := why_unknown(project.ledger, start):
        credit_nobody(project, after)
        return body.replace(started=start.seq, no_snapshot=reason)
    body = body.replace(started=start.seq, shared_with=_overlapping(project.ledger, start) or None)
    before = snapshot_of(start)
    if before.meta != after.meta and not start.speculative:
        # Imported here, as few steps get this far and a hook must start fast.
        from korg.workspace.restore import losses

        lost = losses(project.store, project.root, before, after)
        body = body.replace(lost=[Loss(*each) for each in lost.items()] or None)
    return _with_index(project, with_changes(project, body, before, after), start)


def with_own_outcome(
    project: Project,
    folder: Folder,
    gap: Gap,
    start: Event,
    now: Snapshot,
    ended: float | None = None,
) -> Gap:
    """`gap` as the close of `start`, with only the changes that the step can have made."""
    if is_unowned(start) and not why_unknown(project.ledger, start):
        if never_ran(project, start):
            return without_outcome(project, gap, start)
        now = own_snapshot(project, start, now, folder.surroundings().rules, ended)
    return with_named(project, with_outcome(project, gap, start, now), start)


def without_outcome(project: Project, body: AnyClosing, start: Event) -> AnyClosing:
    """`body` as the close of a step that did not run. What changed meanwhile is not its work."""
    last = project.ledger.last(snapshot_of=str(start.branch))
    if last and last.seq == start.seq:
        body = body.replace(after=snapshot_of(start), changes=[])
    return body.replace(started=start.seq)


def _with_index(project: Project, body: AnyClosing, since: Event) -> AnyClosing:
    repository = Repository.around(project.root) if body.changes and not since.speculative else None
    written = repository and repository.wrote_index(since.recorded_ms)
    return body.replace(index_written=True) if written else body


def why_unknown(ledger: Ledger, start: Event) -> str | None:
    """Why the changes of the step that is still open cannot be known, if that is so."""
    if reason := why_no_snapshot(start):
        return reason
    pause = None if start.speculative else pause_between(ledger, start.seq)
    return pause.reason if pause else None


def credit_nobody(project: Project, now: Snapshot, as_of: int | None = None) -> None:
    """Record what changed in the project's folder since its last snapshot, and end any pause."""
    ledger = project.ledger
    last = ledger.last(snapshot_of=ledger.folder_id)
    pause = pause_between(ledger, last.seq if last else 0)
    ends_gap = pause.event.seq if pause else None
    if last is None:
        ledger.append(FilesChanged(first=True, ends_gap=ends_gap, after=now).to_draft())
        return
    then = snapshot_of(last)
    try:
        if pause or differ(project, then, now):
            found = FilesChanged(ends_gap=ends_gap, as_of=None if pause else as_of)
            changed = with_changes(project, found, then, now)
            ledger.append(_with_index(project, changed, last).to_draft())
    except BadObject as error:
        # Otherwise one lost tree would stop all recording for good.
        reason = f"What changed since event {last.seq} is unknown. {error.message}"
        ledger.append(Gap(reason, ends_gap=ends_gap, after=now).to_draft())


def differ(project: Project, then: Snapshot, now: Snapshot) -> bool:
    if then == now:
        return False
    return not same_files(project.store, then, now) or bool(_lost_git(project, then, now))


def open_steps_of(ledger: Ledger, branch_id: str | None) -> list[Event]:
    return [start for start in ledger.open_steps() if start.branch == branch_id]


def close_dead_steps(
    project: Project,
    folder: Folder,
    branch_id: str,
    now: Snapshot,
    session: str,
    running: Container[int],
) -> None:
    """Close as gaps the open steps that can no longer end. `running` are the caller's own.

    The caller's session is running, but a step that an earlier process of it left open is not.
    """
    for start in project.ledger.open_steps():
        unowned = is_unowned(start)
        inherited = start.session == session and not unowned
        if start.seq in running or (not inherited and step_is_running(project, start)):
            continue
        reason = NEVER_ENDED if unowned else "The step's process ended before it did."
        gap = Gap(reason, started=start.seq)
        if start.branch == branch_id:
            try:
                gap = with_own_outcome(project, folder, gap, start, now)
            except BadObject as error:
                gap = with_named(project, gap.replace(no_snapshot=error.message), start)
        if start.branch == branch_id or start.speculative:
            record_gap(project.ledger, start, gap)


def record_gap(ledger: Ledger, start: Event, gap: Gap) -> None:
    """Record `gap` in the session of `start` and under its recorder's name, whoever noticed."""
    ledger.append(
        gap.to_draft(
            start.session,
            start.seq,
            branch=start.branch,
            speculative=start.speculative,
            recorded_by=start.recorded_by,
        )
    )


def _overlapping(ledger: Ledger, start: Event) -> list[int]:
    """The other steps that could have written to this step's branch while it ran."""
    seqs = {other.seq for other in open_steps_of(ledger, start.branch)}
    for event in ledger.find(branch=str(start.branch), after=start.seq):
        if event.started and (event.has_snapshot or why_no_snapshot(event)):
            seqs.add(event.started)
    return sorted(seqs - {start.seq})
