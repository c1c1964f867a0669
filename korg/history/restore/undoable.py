"""Says which steps are undone, which can be, and what each did to the folder."""

import heapq
from collections.abc import Iterable

from korg.errors import Refusal
from korg.history.events import (
    LAND,
    AgentToolCall,
    AnyEvent,
    Candidate,
    LandArgs,
    PathsRestored,
    RestoreStarted,
    RestoreUndone,
    StepUndone,
)
from korg.history.project import Project, is_unowned, step_is_running
from korg.history.read import (
    STARTS,
    Timeline,
    close_of,
    snapshot_of,
    state_before,
    undone_steps,
    why_no_snapshot,
)
from korg.history.record import own_snapshot
from korg.history.restore.operation import Present, Undoable
from korg.history.sessions import Standing
from korg.ledger.events import PROMPT, Event
from korg.ledger.ledger import Ledger


def step_at(ledger: Ledger, seq: int) -> Event:
    """The event that closes the step, whichever of its two is named."""
    event = ledger.event(seq)
    return close_of(ledger, event) or event


def steps_of_session(project: Project, session: str) -> list[int]:
    """The session's steps in the project's folder that are live and not undone, oldest first."""
    ledger = project.ledger
    return steps_left(ledger, Timeline(ledger).find(session=session, branch=ledger.folder_id))


def steps_left(ledger: Ledger, events: Iterable[Event]) -> list[int]:
    """The steps among `events` that may have written to the ledger's folder, and still stand."""
    steps = [
        event.seq
        for event in events
        if event.branch == ledger.folder_id
        and (AnyEvent.of(event, None).after or event.type in STARTS or why_no_snapshot(event))
        and (event.started or (event.type in STARTS and not close_of(ledger, event)))
    ]
    standing = Standing(ledger, min(steps, default=1) - 1)
    return [seq for seq in steps if not standing.is_undone(seq)]


def standing_undo(ledger: Ledger, after: int, session: str | None = None) -> Event | None:
    """The latest undo or path restore that was not taken back, and is not itself a redo.

    With `session`, only an undo of that session's steps counts.
    """
    timeline, undone = Timeline(ledger), undone_steps(ledger, after)
    kinds = StepUndone.TYPE, PathsRestored.TYPE
    found = (
        timeline.find(type=kind, branch=ledger.folder_id, after=after, newest_first=True)
        for kind in kinds
    )
    for event in heapq.merge(*found, key=lambda event: -event.seq):
        undo = StepUndone.of(event, ledger) if event.type == StepUndone.TYPE else None
        if event.seq in undone or (undo and undo.redo):
            continue
        if not session or (undo and any(ledger.event(s).session == session for s in undo.steps)):
            return event
    return None


def undoables(present: Present, steps: list[Event], of_prompt: bool = False) -> list[Undoable]:
    """What the steps did, oldest first. Those that overlap become one, as they share changes."""
    project, ledger = present.project, present.project.ledger
    after = min((step.seq for step in steps), default=1) - 1
    timeline, undone = Timeline(ledger), undone_steps(ledger, after)
    standing, found = Standing(ledger, after), []
    for step in steps:
        # A hook's step stays open when the user interrupts it. The undo then ends it.
        if not ((of_prompt and is_unowned(step)) or step.seq in present.ended):
            _require_ended(project, step)
        _require_change(project, step)
        if step.seq in undone:
            raise Refusal(
                f"Step {step.seq} was already undone by event {undone[step.seq]}.",
                f"`korg undo {undone[step.seq]}` brings it back.",
            )
        # An undo of a rewind brings a prompt's files back, though its steps stay abandoned.
        if not timeline.is_live(step.seq) and (not of_prompt or standing.is_undone(step.seq)):
            raise Refusal(
                f"Step {step.seq} is not on the live timeline: a rewind abandoned it.",
                f"`korg rewind --before {step.seq} -- PATH` restores a file as the step found it.",
            )
        found.append(undoable_of(present, step))
    joined: list[Undoable] = []
    for each in sorted(found, key=lambda each: each.first):
        if not joined or each.first > joined[-1].last:
            joined.append(each)
        elif each.last > (earlier := joined[-1]).last:
            joined[-1] = Undoable(earlier.first, each.last, earlier.before, each.after)
    return joined


def undoable_of(present: Present, step: Event) -> Undoable:
    """What the step that `step` closes, or that it began and never closed, did to the folder."""
    ledger = present.project.ledger
    start = ledger.event(step.started) if step.started else step
    _, before = state_before(ledger, present.recorder.folder_id, step)
    if step.type in STARTS:
        # It never ended, and is about to be closed as a gap with this snapshot.
        rules = present.folder.surroundings().rules
        ended = present.ended.get(step.seq)
        own = own_snapshot(present.project, step, present.snapshot, rules, ended)
        return Undoable(step.seq, (ledger.last() or step).seq, before, own)
    after, intended = snapshot_of(step), AnyEvent.of(start, ledger).target
    if intended and RestoreStarted.last(
        ledger, branch=ledger.folder_id, after=start.seq, through=step.seq
    ):
        # It was interrupted, so its last snapshot also holds the work done since the crash.
        after = before if step.type == RestoreUndone.TYPE else intended
    return Undoable(start.seq, step.seq, before, after, intended)


def _require_ended(project: Project, step: Event) -> None:
    if step.type in STARTS and not step.speculative and step_is_running(project, step):
        if is_unowned(step):
            raise Refusal(
                f"Step {step.seq} was declined or interrupted, or is still running.",
                "The agent's next prompt ends it. An undo of its own prompt need not wait.",
            )
        raise Refusal(f"Step {step.seq} is still running.", "Wait for its end, or stop it.")


def _require_change(project: Project, step: Event) -> None:
    seq = step.seq
    if step.imported:
        raise Refusal(
            f"Event {seq} was imported and has no snapshot, so korg cannot undo it.",
            "After `korg setup`, new sessions have them.",
        )
    if step.speculative or step.type == Candidate.TYPE:
        raise _not_in_the_folder(project, step)
    if step.tool == PROMPT:
        raise Refusal(
            f"Event {seq} is a prompt that an agent gave, which changed no file itself.",
            "`korg prompts` lists your own, which `korg undo` takes back with their sub-agents.",
        )
    if reason := why_no_snapshot(step):
        raise Refusal(
            f"korg does not know what step {seq} changed. {reason}",
            "`korg rewind` can go back to a step before the gap; `korg log` shows them.",
        )
    body = AnyEvent.of(step, project.ledger)
    if step.type not in STARTS and body.changes is None and not body.named_changes:
        raise Refusal(
            f"Event {seq} changed no file, so there is nothing to undo.",
            "`korg log --path .` lists the steps that did.",
        )


def _not_in_the_folder(project: Project, step: Event) -> Refusal:
    ledger = project.ledger
    what = "is a candidate, not a step" if step.type == Candidate.TYPE else "ran in a worktree, not"
    message = f"Event {step.seq} {what} in your folder."
    for landing in Timeline(ledger).find(tool=LAND, after=step.seq):
        candidate = AgentToolCall.of(landing, ledger).args_as(LandArgs).candidate
        if candidate and ledger.event(candidate).session == step.session:
            return Refusal(message, f"`korg undo {landing.seq}` undoes what its run landed.")
    if steps_of_session(project, step.session):
        return Refusal(message, f"`korg undo --session {step.session}` undoes what its run did.")
    return Refusal(message, "Nothing of its run has landed, so there is nothing to undo.")
