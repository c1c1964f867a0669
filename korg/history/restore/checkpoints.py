"""Checkpoints: names for seqs. They are read from the whole ledger, so no rewind loses one.

Commands that only read the ledger import this, so what needs the store is imported where used.
"""

import heapq
import re
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING

from korg.errors import KorgError, Refusal
from korg.history.project.projects import Project
from korg.history.read.states import state_at
from korg.history.travel import CHECKPOINT_CREATED, CHECKPOINT_DELETED
from korg.ledger.events import Event
from korg.text import one_line
from korg.workspace.trees.snapshot import Snapshot

if TYPE_CHECKING:
    from korg.history.record.recorder import Recorder
    from korg.history.restore.rewind import RewindTarget

CHECKPOINT_EVENTS = (CHECKPOINT_CREATED, CHECKPOINT_DELETED)

_SEQ = re.compile(r"[0-9]{1,15}")
_NAME = re.compile(r"[^\W\d_](?:[\w-]|\.\d)*")
_LONGEST_NAME = 64


@dataclass(frozen=True)
class Checkpoint:
    name: str
    # The seq that it names.
    seq: int
    # Its `CheckpointCreated`.
    event: Event
    snapshot: Snapshot


def list_checkpoints(project: Project) -> list[Checkpoint]:
    """In the order of their creation."""
    found: dict[str, Checkpoint] = {}
    kinds = (project.ledger.find(type=kind) for kind in CHECKPOINT_EVENTS)
    for event in heapq.merge(*kinds, key=lambda event: event.seq):
        name = event.body["name"]
        found.pop(name, None)
        if event.type == CHECKPOINT_CREATED:
            pins = Snapshot(**event.body["pins"])
            found[name] = Checkpoint(name, event.body["target_seq_id"], event, pins)
    return list(found.values())


def checkpoint_named(project: Project, name: str) -> Checkpoint:
    known = {checkpoint.name: checkpoint for checkpoint in list_checkpoints(project)}
    if name in known:
        return known[name]
    close = get_close_matches(name, known, n=1)
    raise KorgError(
        f"There is no checkpoint named `{one_line(name, _LONGEST_NAME)}`.",
        f"Did you mean `{close[0]}`?"
        if close
        else "`korg checkpoints` lists the names, and `korg log` the seqs.",
    )


def seq_named(project: Project, word: str) -> int:
    """`word` is a seq or a checkpoint's name."""
    return int(word) if _SEQ.fullmatch(word) else checkpoint_named(project, word).seq


def checkpoint_target(project: Project, name: str) -> "RewindTarget":
    from korg.history.restore.rewind import RewindTarget

    found = checkpoint_named(project, name)
    return RewindTarget(found.seq, found.snapshot, project.ledger.event(found.seq), checkpoint=name)


def target_named(project: Project, word: str, *, before: bool = False) -> "RewindTarget":
    """Just after, or just `before`, a seq or a checkpoint."""
    from korg.history.restore.rewind import target_after, target_before

    if not (before or _SEQ.fullmatch(word)):
        return checkpoint_target(project, word)
    return (target_before if before else target_after)(project.ledger, seq_named(project, word))


def create_checkpoint(recorder: "Recorder", name: str, seq: int | None = None) -> Event:
    """Without `seq`, it names the present."""
    from korg.history.read.dropped import require_snapshot
    from korg.history.record.recorder import EventContext
    from korg.history.restore.projections import projections_of
    from korg.history.restore.rewind import target_after

    project = recorder.project
    with project.lock.held():
        _require_free(project, name)
        target = target_after(project.ledger, _present(recorder, name) if seq is None else seq)
        require_snapshot(project, target.seq, target.snapshot)
        fields = {"name": name, "target_seq_id": target.seq, "pins": asdict(target.snapshot)}
        event = recorder.record(CHECKPOINT_CREATED, fields, EventContext())
    projections_of(project, Checkpoint(name, target.seq, event, target.snapshot))
    return event


def delete_checkpoint(recorder: "Recorder", name: str) -> Event:
    from korg.history.record.recorder import EventContext

    with recorder.project.lock.held():
        fields = {"name": name, "target_seq_id": checkpoint_named(recorder.project, name).seq}
        return recorder.record(CHECKPOINT_DELETED, fields, EventContext())


def require_standing(project: Project, event: Event) -> None:
    """Refuse unless `event` is the last word on its checkpoint."""
    name = event.body["name"]
    for kind in CHECKPOINT_EVENTS:
        for later in project.ledger.find(type=kind, after=event.seq):
            if later.body["name"] == name:
                raise Refusal(
                    f"Event {later.seq} has changed the checkpoint `{name}` since.",
                    "`korg checkpoints` lists them as they are now.",
                )


def undo_checkpoint(recorder: "Recorder", event: Event) -> Event:
    """Delete the checkpoint that `event` created, or create the one that it deleted."""
    with recorder.project.lock.held():
        require_standing(recorder.project, event)
        if event.type == CHECKPOINT_CREATED:
            return delete_checkpoint(recorder, event.body["name"])
        return create_checkpoint(recorder, event.body["name"], event.body["target_seq_id"])


def check_name(name: str) -> None:
    from korg.ledger.redaction import redact

    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise KorgError(
            f"`{one_line(name, _LONGEST_NAME)}` cannot name a checkpoint.",
            f"Start with a letter, and use up to {_LONGEST_NAME} letters, digits, - and _, "
            "as in `tests-pass` or `v1.2`.",
        )
    if redact(name, "name", set()) != name:
        raise KorgError("That name looks like a secret, so it would be redacted.", "Pick another.")


def _require_free(project: Project, name: str) -> None:
    check_name(name)
    for taken in list_checkpoints(project):
        if taken.name == name:
            raise Refusal(
                f"The checkpoint `{name}` already names event {taken.seq}.",
                f"Pick another name, or run `korg checkpoints delete {name}` first.",
            )


def _present(recorder: "Recorder", name: str) -> int:
    """The seq of an event at which the folder is exactly as it is now."""
    from korg.history.record.recorder import USER, Call

    ledger, now = recorder.ledger, recorder.observe_or_refuse("No checkpoint was made.")
    last = next(e for e in ledger.find(newest_first=True) if e.type not in CHECKPOINT_EVENTS)
    # No event holds the present while a step is running, or after only git's refs have moved.
    if last.imported or last.speculative or state_at(ledger, ledger.id) != now:
        last = recorder.witness(Call(USER, "checkpoint", {"name": name}), {})
    return last.seq
