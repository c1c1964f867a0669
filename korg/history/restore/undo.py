"""Undo: take some steps out of the folder and leave the rest, as one more event."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from korg.errors import Refusal
from korg.history.read.incomplete import require_undropped, require_unforgotten
from korg.history.read.states import changes_of
from korg.history.record.recorder import EventContext, Recorder
from korg.history.restore.conflicts import Conflicted, explained
from korg.history.restore.flow import Closing, carry_out, require_approved
from korg.history.restore.rewind import standing_rewind
from korg.history.restore.undoable import (
    Undoable,
    standing_undo,
    step_at,
    steps_of_session,
    undoables,
)
from korg.history.travel import STEP_UNDONE
from korg.ledger.canonical import Json
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.text import some
from korg.workspace.restore.restoring import RestorePlan, plan_restore
from korg.workspace.restore.reversal import Clash, Reversal
from korg.workspace.trees.snapshot import Snapshot
from korg.workspace.trees.view import View, differing

__all__ = ["UndoPreview", "plan_undo", "steps_of_session", "undo", "undo_to_redo"]

_IN_THE_WAY = "a file and a folder need the same name"


@dataclass(frozen=True)
class UndoPreview:
    # Oldest first.
    steps: list[Event]
    plan: RestorePlan
    # Paths in which later edits stay.
    merged: list[str]
    # Other steps that ran at the same time, and the paths that they may have changed.
    shared_with: list[int]
    shared_paths: list[str]


def plan_undo(recorder: Recorder, seqs: Sequence[int]) -> UndoPreview:
    """What an undo would do. No event is recorded and no file changes.

    Raises `Conflicted`, or another Refusal if there is nothing to undo.
    """
    with recorder.project.lock.held():
        return _preview(recorder, seqs, recorder.folder.snapshot())


def undo(
    recorder: Recorder,
    seqs: Sequence[int],
    approved: UndoPreview | None = None,
    by: str = "korg:cli",
    *,
    of_session: str | None = None,
    redo: bool = False,
) -> Event:
    """All or nothing. With `approved`, refuse if the folder has changed what the undo would do."""
    with recorder.project.lock.held():
        # Planned before anything is recorded, so that a refusal leaves the ledger alone too.
        present = recorder.folder.snapshot()
        plan = _preview(recorder, seqs, present).plan
        if approved:
            require_approved(plan, approved.plan)
        if (observed := recorder.observe()) != present:
            require_approved(again := _preview(recorder, seqs, observed).plan, plan)
            plan = again
        fields: Json = {"undoes": [step.seq for step in _steps(recorder.ledger, seqs)], "by": by}
        fields |= {"of_session": of_session} if of_session else {}
        fields |= {"redo": True} if redo else {}
        return carry_out(recorder, plan, Closing(STEP_UNDONE, fields), EventContext())


def undo_to_redo(ledger: Ledger) -> Event | None:
    """The undo or path restore that a redo takes back, unless a rewind is more recent."""
    rewind = standing_rewind(ledger)
    return standing_undo(ledger, after=rewind.seq if rewind else 0)


def _steps(ledger: Ledger, seqs: Sequence[int]) -> list[Event]:
    steps = {step.seq: step for step in (step_at(ledger, seq) for seq in seqs)}
    return [steps[seq] for seq in sorted(steps)]


def _preview(recorder: Recorder, seqs: Sequence[int], present: Snapshot) -> UndoPreview:
    project = recorder.project
    steps = _steps(project.ledger, seqs)
    own = {step.seq for step in steps}
    changed = [each for each in undoables(project, steps, present) if each.before != each.after]
    reversal = Reversal(recorder.folder, present)
    for each in reversed(changed):
        require_undropped(project, each.first - (each.first == each.last), each.before)
        require_undropped(project, each.last, each.after)
        _require_versions(recorder, each)
        if clashes := reversal.take_back(each.before, each.after, each.aim):
            raise Conflicted(explained(project, clashes, each.last, present, own), each.first)
    if clashes := [Clash(path, _IN_THE_WAY) for path in reversal.revision.clashes()]:
        first = changed[0]
        raise Conflicted(explained(project, clashes, first.last, present, own), first.first)
    plan = plan_restore(recorder.folder, present, reversal.revision.snapshot())
    kept = reversal.kept - plan.work.files.keys()
    plan = replace(plan, kept=sorted(kept.union(plan.kept)), vanished=sorted(reversal.vanished))
    if plan.empty:
        raise _nothing_to_undo(steps, plan)
    return UndoPreview(steps, plan, sorted(reversal.merged), *_shared(project.ledger, steps, plan))


def _require_versions(recorder: Recorder, step: Undoable) -> None:
    """A merge reads both versions of each file that the step changed."""
    project, rules = recorder.project, recorder.folder.surroundings().rules
    views = [View(project.store, side, rules) for side in (step.before, step.after)]
    paths = [p for p in differing(project.store, *views) if views[0].file(p) != views[1].file(p)]
    for view in views:
        require_unforgotten(project, {path: view.file(path) for path in paths})


def _shared(ledger: Ledger, steps: list[Event], plan: RestorePlan) -> tuple[list[int], list[str]]:
    own = {step.started for step in steps}
    others, paths = set(), set()
    for step in steps:
        if starts := set(ledger.unpack(step.body.get("shared_with", []))) - own:
            changed = {change.path for change in changes_of(ledger, step)}
            if changed := changed.union(plan.private, plan.adjusted):
                others |= {step_at(ledger, start).seq for start in starts}
                paths |= changed
    return sorted(others), sorted(paths)


def _nothing_to_undo(steps: list[Event], plan: RestorePlan) -> Refusal:
    what = f"step {steps[0].seq}" if len(steps) == 1 else "these steps"
    if unstored := plan.vanished + plan.kept:
        hint = f"Ignored or skipped, so korg cannot put them back: {some(unstored)}"
    else:
        hint = "`korg log --path .` lists the steps that changed files."
    return Refusal(f"The folder holds no change of {what} that korg can undo.", hint)
