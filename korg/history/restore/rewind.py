"""Rewind and redo: put the folder back as it was, as one more event."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from korg.errors import KorgError, Refusal
from korg.history.project.projects import Project
from korg.history.read.authors import Author, authors_since
from korg.history.read.dropped import require_snapshot
from korg.history.read.states import snapshot_of, state_at, state_before
from korg.history.record.recorder import USER, EventContext, Recorder
from korg.history.restore.flow import Closing, carry_out, require_approved
from korg.ledger.events import INFERENCE, PROMPT, REWIND, Event
from korg.ledger.ledger import Ledger
from korg.settings import Settings, SnapshotSettings, load_settings
from korg.workspace.git.refs import MovedRef, moved_refs
from korg.workspace.restore.restoring import RestorePlan, plan_restore
from korg.workspace.trees.meta import read_meta
from korg.workspace.trees.snapshot import Snapshot


@dataclass(frozen=True)
class RewindTarget:
    # The last event that stays on the live timeline.
    seq: int
    snapshot: Snapshot
    # The event that the user named.
    named: Event
    # The rewind that this one takes back.
    redoes: int | None = None
    # The checkpoint that the user named.
    checkpoint: str | None = None


@dataclass(frozen=True)
class Preview:
    target: RewindTarget
    plan: RestorePlan
    # Who changed each path since the target.
    authors: dict[str, list[Author]]
    moved_refs: list[MovedRef]


def target_after(ledger: Ledger, seq: int) -> RewindTarget:
    named = _with_state(ledger, seq)
    return RewindTarget(seq, state_at(ledger, ledger.id, seq), named)


def target_before(ledger: Ledger, seq: int) -> RewindTarget:
    named = _with_state(ledger, seq)
    return RewindTarget(*state_before(ledger, ledger.id, named), named)


def _with_state(ledger: Ledger, seq: int) -> Event:
    """The snapshots around an imported event show the folder at the import, not at the event."""
    event = ledger.event(seq)
    if not event.imported or (event.tool == INFERENCE and _is_in_place(ledger, event)):
        return event
    raise Refusal(
        f"Event {seq} was imported and has no snapshot, so korg cannot rewind to it.",
        "`korg rewind` lists the turns that have one. After `korg setup`, new sessions do.",
    )


def _is_in_place(ledger: Ledger, turn: Event) -> bool:
    """Whether hooks watched a model's turn, and it was read before the folder changed again."""
    hooked = ledger.last(session=turn.session, snapshot_of=ledger.id, through=turn.seq)
    prompt = ledger.last(session=turn.session, agent=USER, tool=PROMPT, through=turn.seq)
    if not hooked or (prompt and prompt.imported and prompt.seq > hooked.seq):
        return False
    state = state_at(ledger, ledger.id, turn.seq)
    for holder in ledger.find(snapshot_of=ledger.id, through=turn.seq, newest_first=True):
        if snapshot_of(holder) != state:
            return False
        if str(holder.timestamp) <= str(turn.timestamp):
            return True
    return False


def redo_target(ledger: Ledger) -> RewindTarget:
    """The moment before the latest rewind that has not been taken back."""
    if event := standing_rewind(ledger):
        return RewindTarget(*state_before(ledger, ledger.id, event), event, redoes=event.seq)
    raise Refusal("There is no rewind or undo to take back.", "`korg log --all` shows every event.")


def standing_rewind(ledger: Ledger) -> Event | None:
    redone = set()
    for event in ledger.find(type=REWIND, newest_first=True):
        if "redoes" in event.body:
            redone.add(event.body["redoes"])
        elif event.seq not in redone:
            return event
    return None


def snapshot_settings(
    project: Project, load: Callable[[Path], Settings] = load_settings
) -> tuple[SnapshotSettings, Exception | None]:
    """The step to take back may be the one that broke korg.toml: then the last snapshot's stand."""
    try:
        return load(project.root).snapshot, None
    except (KorgError, OSError) as error:
        last = project.ledger.last(snapshot_of=project.ledger.id)
        if last is None:
            return SnapshotSettings(), error
        return SnapshotSettings(read_meta(project.store, snapshot_of(last)).include), error


def preview(recorder: Recorder, target: RewindTarget) -> Preview:
    """What a rewind would do. No event is recorded and no file changes."""
    with recorder.project.lock.held():
        return _preview(recorder, target, recorder.folder.snapshot())


def rewind(
    recorder: Recorder, target: RewindTarget, approved: Preview | None = None, by: str = "korg:cli"
) -> tuple[Event, Preview]:
    """With `approved`, refuse if the folder has changed what the rewind would do since then."""
    with recorder.project.lock.held():
        actual = _preview(recorder, target, recorder.observe())
        plan = actual.plan
        if approved:
            require_approved(plan, approved.plan)
        fields = {
            "target_seq_id": target.seq,
            "invalidated_through": recorder.ledger.prepare().seq,
            "rewound_by": by,
            "reason": "redo" if target.redoes else "operator rewind",
        } | ({"redoes": target.redoes} if target.redoes else {})
        fields |= {"checkpoint": target.checkpoint} if target.checkpoint else {}
        return carry_out(recorder, plan, Closing(REWIND, fields), EventContext()), actual


def _preview(recorder: Recorder, target: RewindTarget, present: Snapshot) -> Preview:
    project = recorder.project
    require_snapshot(project, target.seq, target.snapshot)
    plan = plan_restore(recorder.folder, present, target.snapshot)
    authors = authors_since(project, target.seq, present, {c.path for c in plan.changes})
    return Preview(target, plan, authors, moved_refs(project.store, target.snapshot, present))
