"""Undo, after a preview that the folder must still match."""

from dataclasses import dataclass

from korg.board import rewinding
from korg.board.shapes.travel import RewindPreview, Rewound
from korg.history.project.projects import Project
from korg.history.restore import previews
from korg.history.restore.conflicts import Conflicted
from korg.history.restore.undo import plan_undo, steps_of_session, undo, undo_to_redo
from korg.history.restore.undoable import step_at
from korg.text import one_line


@dataclass(frozen=True)
class Steps:
    """What an undo takes back."""

    # The event that was named.
    seq: int
    seqs: list[int]
    title: str
    session: str | None = None
    redo: bool = False


def steps_at(project: Project, seq: int, whole_session: bool) -> Steps:
    step = step_at(project.ledger, seq)
    if not whole_session:
        return Steps(seq, [seq], rewinding.title(project, "Undo", step))
    title = f"Undo the session {one_line(step.session, 80)}"
    return Steps(seq, steps_of_session(project, step.session), title, step.session)


def steps_to_redo(project: Project) -> Steps | None:
    """None if a redo would take back a rewind, or nothing."""
    event = undo_to_redo(project.ledger)
    if event is None:
        return None
    return Steps(event.seq, [event.seq], rewinding.title(project, "Take back", event), redo=True)


def preview_of(project: Project, steps: Steps) -> RewindPreview:
    try:
        with rewinding.restoring(project, "undo") as recorder:
            found = plan_undo(recorder, steps.seqs)
    except Conflicted as error:
        shown = [str(conflict) for conflict in error.conflicts[: rewinding.PATHS_SHOWN]]
        more, notes = len(error.conflicts) - len(shown), [error.hint or ""]
        return RewindPreview(steps.seq, steps.seq, steps.title, [], more, notes, "", shown)
    paths, more = rewinding.paths_of(found.plan, previews.undo_flags(found), {})
    remarks = (*previews.shared_remarks(found), *previews.ignored_remarks(found.plan))
    notes, fingerprint = [each.text for each in remarks], rewinding.digest(found.plan, steps.seqs)
    return RewindPreview(steps.seq, steps.seq, steps.title, paths, more, notes, fingerprint)


def take_back(project: Project, steps: Steps, approved: str | None) -> Rewound:
    with rewinding.restoring(project, "undo") as recorder, project.lock.held():
        found = plan_undo(recorder, steps.seqs)
        if approved not in (None, rewinding.digest(found.plan, steps.seqs)):
            raise rewinding.outdated()
        event = undo(recorder, steps.seqs, found, of_session=steps.session, redo=steps.redo)
    return Rewound(event.seq, steps.seq, len(previews.plan_paths(found.plan)))
