"""Checkpoints: names for seqs. They are read from the whole ledger, so no rewind loses one.

Commands that only read the ledger import this, so what needs the store is imported where used.
"""

import re
from typing import TYPE_CHECKING

from korg.errors import KorgError, Refusal
from korg.history.events import Actor, CheckpointCreated, CheckpointDeleted
from korg.history.project import Project
from korg.history.read import require_undropped, state_at
from korg.ledger.events import Event
from korg.text import one_line

if TYPE_CHECKING:
    from korg.history.record import Recorder

CHECKPOINT_EVENTS = (CheckpointCreated.TYPE, CheckpointDeleted.TYPE)

CheckpointChange = CheckpointCreated | CheckpointDeleted

SEQ = re.compile(r"[0-9]{1,15}")
_NAME = re.compile(r"[^\W\d_](?:[\w-]|\.\d)*")
_LONGEST_NAME = 64


def list_checkpoints(project: Project) -> list[CheckpointCreated]:
    """The checkpoints, in the order of their creation."""
    found: dict[str, CheckpointCreated] = {}
    for change in checkpoint_changes(project):
        found.pop(change.name, None)
        if isinstance(change, CheckpointCreated):
            found[change.name] = change
    return list(found.values())


def checkpoint_changes(project: Project, after: int = 0) -> list[CheckpointChange]:
    """Each creation and deletion of a checkpoint after the seq `after`, oldest first."""
    changes: list[CheckpointChange] = [*CheckpointCreated.find(project.ledger, after=after)]
    changes += CheckpointDeleted.find(project.ledger, after=after)
    return sorted(changes, key=lambda change: change.event.seq)


def checkpoint_named(project: Project, name: str) -> CheckpointCreated:
    known = {checkpoint.name: checkpoint for checkpoint in list_checkpoints(project)}
    if name in known:
        return known[name]
    from difflib import get_close_matches

    close = get_close_matches(name, known, n=1)
    raise KorgError(
        f"There is no checkpoint named `{one_line(name, _LONGEST_NAME)}`.",
        f"Did you mean `{close[0]}`?"
        if close
        else "`korg checkpoints` lists the names, and `korg log` the seqs.",
    )


def seq_named(project: Project, word: str) -> int:
    """The seq that `word` stands for, which is a number or a checkpoint's name."""
    return int(word) if SEQ.fullmatch(word) else checkpoint_named(project, word).target_seq_id


def create_checkpoint(recorder: "Recorder", name: str, seq: int | None = None) -> CheckpointCreated:
    """Gives `seq` a name. The default is the present."""
    from korg.history.restore.elsewhere import require_here
    from korg.history.restore.projections import projections_of
    from korg.history.restore.rewind import target_after

    project = recorder.project
    with project.lock.held():
        check_name(name, project)
        if taken := next((each for each in list_checkpoints(project) if each.name == name), None):
            raise Refusal(
                f"The checkpoint `{name}` already names event {taken.target_seq_id}.",
                f"Pick another name, or run `korg checkpoints delete {name}` first.",
            )
        if seq is not None:
            require_here(
                project, project.ledger.event(seq), f"checkpoints create {name} --seq {seq}"
            )
        target = target_after(project.ledger, _present(recorder, name) if seq is None else seq)
        require_undropped(project, target.seq, target.snapshot)
        event = recorder.record(CheckpointCreated(name, target.seq, target.snapshot))
    created = CheckpointCreated.of(event, project.ledger)
    projections_of(project, created)
    return created


def delete_checkpoint(recorder: "Recorder", name: str) -> CheckpointDeleted:
    with recorder.project.lock.held():
        deleted = CheckpointDeleted(name, checkpoint_named(recorder.project, name).target_seq_id)
        return CheckpointDeleted.of(recorder.record(deleted), recorder.ledger)


def standing_change(project: Project, event: Event) -> CheckpointChange:
    """What `event` did to its checkpoint. Refuses if a later event has changed that name."""
    change, *later = checkpoint_changes(project, after=event.seq - 1)
    if other := next((each for each in later if each.name == change.name), None):
        raise Refusal(
            f"Event {other.event.seq} has changed the checkpoint `{change.name}` since.",
            "`korg checkpoints` lists them as they are now.",
        )
    return change


def undo_checkpoint(recorder: "Recorder", event: Event) -> CheckpointChange:
    """Deletes the checkpoint that `event` created, or creates the one that it deleted."""
    with recorder.project.lock.held():
        change = standing_change(recorder.project, event)
        if isinstance(change, CheckpointCreated):
            return delete_checkpoint(recorder, change.name)
        return create_checkpoint(recorder, change.name, change.target_seq_id)


def check_name(name: str, project: Project | None = None) -> None:
    from korg.ledger.redaction import redact
    from korg.ledger.secret_values import NO_VALUES

    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise KorgError(
            f"`{one_line(name, _LONGEST_NAME)}` cannot name a checkpoint.",
            f"Start with a letter, and use up to {_LONGEST_NAME} letters, digits, - and _, "
            "as in `tests-pass` or `v1.2`.",
        )
    if redact(name, "name", set(), project.secrets.values() if project else NO_VALUES) != name:
        raise KorgError("That name looks like a secret, so it would be redacted.", "Pick another.")


def _present(recorder: "Recorder", name: str) -> int:
    """The seq of an event at which the folder is exactly as it is now."""
    from korg.history.record import Call

    ledger, now = recorder.ledger, recorder.observe_or_refuse("No checkpoint was made.")
    last = next(e for e in ledger.find(newest_first=True) if e.type not in CHECKPOINT_EVENTS)
    # No event holds the present while a step is running, or after only git's refs have moved.
    if (
        last.imported
        or last.branch != ledger.folder_id
        or state_at(ledger, ledger.folder_id) != now
    ):
        last = recorder.witness(Call(Actor.USER, "checkpoint", {"name": name}), {})
    return last.seq
