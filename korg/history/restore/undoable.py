"""Which events an undo can reverse, and what to try for the others."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass

from korg.errors import Refusal
from korg.history.project.presence import step_is_running
from korg.history.project.projects import Project
from korg.history.read.entries import STARTS, close_of
from korg.history.read.pauses import NO_SNAPSHOT
from korg.history.read.states import snapshot_of, state_before
from korg.history.read.timeline import Timeline
from korg.history.runs import CANDIDATE, LAND
from korg.history.travel import PATHS_RESTORED, STEP_UNDONE
from korg.ledger.events import PROMPT, RESTORE_STARTED, Event
from korg.ledger.ledger import Ledger
from korg.workspace.trees.snapshot import Snapshot


@dataclass(frozen=True)
class Undoable:
    """What happened to the folder from the event `first` to the event `last`."""

    first: int
    last: int
    before: Snapshot
    after: Snapshot
    # What a restore set out to write.
    aim: Snapshot | None = None


def step_at(ledger: Ledger, seq: int) -> Event:
    """The event that closes the step, whichever of its two is named."""
    event = ledger.event(seq)
    return close_of(ledger, event) or event


def steps_of_session(project: Project, session: str) -> list[int]:
    """Its steps in the project's folder that are live and not undone, oldest first."""
    ledger = project.ledger
    undone = undone_steps(ledger)
    return [
        event.seq
        for event in Timeline(ledger).find(session=session, branch=ledger.id)
        if event.seq not in undone
        and (event.snapshot or NO_SNAPSHOT in event.body)
        and (event.started or (event.type in STARTS and not close_of(ledger, event)))
    ]


def undone_steps(ledger: Ledger) -> dict[int, int]:
    """For each step that stands undone, the undo."""
    undone: dict[int, int] = {}
    for event in Timeline(ledger).find(type=STEP_UNDONE, newest_first=True):
        if event.seq not in undone:
            undone = dict.fromkeys(ledger.unpack(event.body["undoes"]), event.seq) | undone
    return undone


def standing_undo(ledger: Ledger, after: int) -> Event | None:
    """The latest undo or path restore that was not taken back, and is not itself a redo."""
    timeline, undone = Timeline(ledger), undone_steps(ledger)
    kinds = STEP_UNDONE, PATHS_RESTORED
    found = (timeline.find(type=kind, after=after, newest_first=True) for kind in kinds)
    events = heapq.merge(*found, key=lambda event: -event.seq)
    return next((e for e in events if e.seq not in undone and not e.body.get("redo")), None)


def undoables(project: Project, steps: Iterable[Event], present: Snapshot) -> list[Undoable]:
    """Oldest first. Steps that overlap become one, as each holds changes of the other."""
    ledger = project.ledger
    timeline, undone = Timeline(ledger), undone_steps(ledger)
    found = []
    for step in steps:
        _require_change(project, step)
        if step.seq in undone:
            raise Refusal(
                f"Step {step.seq} was already undone by event {undone[step.seq]}.",
                f"`korg undo {undone[step.seq]}` brings it back.",
            )
        if not timeline.is_live(step.seq):
            raise Refusal(
                f"Step {step.seq} is not on the live timeline: a rewind abandoned it.",
                f"`korg rewind --before {step.seq} -- PATH` restores a file as the step found it.",
            )
        found.append(_undoable(ledger, step, present))
    joined: list[Undoable] = []
    for each in sorted(found, key=lambda each: each.first):
        if not joined or each.first > joined[-1].last:
            joined.append(each)
        elif each.last > (earlier := joined[-1]).last:
            joined[-1] = Undoable(earlier.first, each.last, earlier.before, each.after)
    return joined


def _undoable(ledger: Ledger, step: Event, present: Snapshot) -> Undoable:
    start = ledger.event(step.started) if step.started else step
    _, before = state_before(ledger, ledger.id, step)
    if step.type in STARTS:
        # Its process died. The next snapshot closes it as a gap, with the folder as it is now.
        return Undoable(step.seq, (ledger.last() or step).seq, before, present)
    aim = Snapshot(**start.body["target"]) if start.type == RESTORE_STARTED else None
    return Undoable(start.seq, step.seq, before, snapshot_of(step), aim)


def _require_change(project: Project, step: Event) -> None:
    seq = step.seq
    if step.imported:
        raise Refusal(
            f"Event {seq} was imported and has no snapshot, so korg cannot undo it.",
            "After `korg setup`, new sessions have them.",
        )
    if step.speculative or step.type == CANDIDATE:
        raise _not_in_the_folder(project, step)
    if step.tool == PROMPT:
        raise Refusal(
            f"Event {seq} is a prompt, which changed no file itself.",
            f"`korg undo --session {step.session}` undoes its whole session; "
            f"`korg rewind --before {seq}` goes back to before it.",
        )
    if step.type in STARTS and step_is_running(project, step):
        raise Refusal(f"Step {seq} is still running.", "Wait for its end, or stop it.")
    if reason := step.body.get(NO_SNAPSHOT):
        raise Refusal(
            f"korg does not know what step {seq} changed. {reason}",
            "`korg rewind` can go back to a step before the gap; `korg log` shows them.",
        )
    if step.type not in STARTS and not (step.snapshot and "changes" in step.body):
        raise Refusal(
            f"Event {seq} changed no file, so there is nothing to undo.",
            "`korg log --path .` lists the steps that did.",
        )


def _not_in_the_folder(project: Project, step: Event) -> Refusal:
    ledger = project.ledger
    what = "is a candidate, not a step" if step.type == CANDIDATE else "ran in a worktree, not"
    message = f"Event {step.seq} {what} in your folder."
    for landing in Timeline(ledger).find(tool=LAND, after=step.seq):
        candidate = landing.args.get("candidate")
        if isinstance(candidate, int) and ledger.event(candidate).session == step.session:
            return Refusal(message, f"`korg undo {landing.seq}` undoes what its run landed.")
    if steps_of_session(project, step.session):
        return Refusal(message, f"`korg undo --session {step.session}` undoes what its run did.")
    return Refusal(message, "Nothing of its run has landed, so there is nothing to undo.")
