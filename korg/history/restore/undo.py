"""Undo: takes some steps out of the folder by three-way merge, and leaves the rest."""

from collections.abc import Container
from dataclasses import replace

from korg.errors import Refusal
from korg.history.events import Actor, AnyEvent, Closing, StepUndone
from korg.history.project import Project
from korg.history.read import changes_of, require_undropped, require_unforgotten
from korg.history.restore.conflicts import Conflicted, explained
from korg.history.restore.operation import Present, Title, TitledOperation, title_of
from korg.history.restore.previews import SHARED, Preview, Remark, merged_flags
from korg.history.restore.undoable import Undoable, step_at, steps_of_session, undoables
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.text import count, one_line, some
from korg.workspace.restore import Clash, RestorePlan, Reversal
from korg.workspace.trees import differing

_IN_THE_WAY = "a file and a folder need the same name"


class Undo(TitledOperation):
    """Takes back all of the steps `seqs`, or raises `Conflicted` or another Refusal."""

    session_kind = "undo"

    def __init__(self, *seqs: int, session: str | None = None, redo: bool = False) -> None:
        self._seqs, self._session, self._redo = seqs, session, redo

    def title(self, project: Project) -> Title:
        steps = self._steps(project.ledger)
        if self._session:
            words = f"Undo session {one_line(self._session, 80)}: {count(len(steps), 'step')}"
            return Title(words, steps[0].seq)
        return title_of(project, "Take back" if self._redo else "Undo", steps[0])

    def plan(self, present: Present) -> Preview:
        steps = self._steps(present.project.ledger)
        seqs = [step.seq for step in steps]
        plan, merged = plan_reversal(present, undoables(present, steps), set(seqs), "undo")
        if not plan.paths:
            raise _nothing_to_undo(steps, plan)
        others, shared = _shared(present.project.ledger, steps, plan)
        overlap = (
            f"{'Step' if len(others) == 1 else 'Steps'} {some([str(seq) for seq in others])} "
            "ran at the same time, and may have made some of the changes."
        )
        details = {"undoes": seqs, "session": self._session, "conflicts": [], "merged": merged}
        return Preview(
            plan,
            seqs[0],
            flags=merged_flags(merged) | dict.fromkeys(shared, Remark(SHARED, "alarm")),
            remarks=[Remark(overlap, "warning")] if others else [],
            details=details | {"shared_with": others},
        )

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        # Read again, as the flow has closed any step whose process died.
        seqs = [step.seq for step in self._steps(present.project.ledger)]
        return StepUndone(seqs, by, self._session, self._redo or None)

    def _steps(self, ledger: Ledger) -> list[Event]:
        steps = {step.seq: step for step in (step_at(ledger, seq) for seq in self._seqs)}
        return [steps[seq] for seq in sorted(steps)]


def undo_of_session(project: Project, session: str) -> Undo:
    """The undo of all the session's steps that are left to undo."""
    if seqs := steps_of_session(project, session):
        return Undo(*seqs, session=session)
    raise Refusal(
        f"Session {one_line(session)} has no live step in your folder that is left to undo.",
        "`korg log --all --session NAME` lists what it did.",
    )


def plan_reversal(
    present: Present, steps: list[Undoable], own: Container[int], noun: str
) -> tuple[RestorePlan, list[str]]:
    """The plan that takes `steps` back, and the paths in which later edits stay.

    A conflict is reported as that of the `noun`, and is not blamed on the seqs in `own`.
    """
    project, reversal = present.project, Reversal(present.folder, present.snapshot)

    def require_none(clashes: list[Clash], step: Undoable) -> None:
        if clashes:
            raise Conflicted(explained(present, clashes, step.last, own), step.first, noun)

    changed = [step for step in steps if step.before != step.after]
    for step in reversed(changed):
        require_undropped(project, step.first - (step.first == step.last), step.before)
        require_undropped(project, step.last, step.after)
        _require_versions(present, step)
        require_none(reversal.take_back(step.before, step.after, step.aim), step)
    if changed:
        require_none([Clash(path, _IN_THE_WAY) for path in reversal.revision.clashes()], changed[0])
    plan = present.plan(reversal.revision.snapshot())
    kept = (reversal.kept - plan.work.files.keys()).union(plan.kept)
    plan = replace(plan, kept=sorted(kept), vanished=sorted(reversal.vanished))
    return plan, sorted(reversal.merged)


def _require_versions(present: Present, step: Undoable) -> None:
    """Refuses unless the store has both versions of each file that the step changed."""
    project, (before, after) = present.project, present.views(step.before, step.after)
    paths = [p for p in differing(project.store, before, after) if before.file(p) != after.file(p)]
    for view in (before, after):
        require_unforgotten(project, {path: view.file(path) for path in paths})


def _shared(ledger: Ledger, steps: list[Event], plan: RestorePlan) -> tuple[list[int], list[str]]:
    """The other steps that ran at the same time, and the paths that they may have changed."""
    own = {step.started for step in steps}
    others, paths = set(), set()
    for step in steps:
        if starts := set(AnyEvent.of(step, ledger).shared_with or ()) - own:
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
