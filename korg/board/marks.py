"""Checkpoints and forks: what is made from an event, and leaves the folder alone."""

import os

from korg.board.shapes.travel import CheckpointInfo, Forked
from korg.errors import KorgError
from korg.history.forks.creating import create_fork, session_of
from korg.history.project.projects import Project
from korg.history.read.describe import describe
from korg.history.read.entries import entry_of
from korg.history.restore.checkpoints import (
    Checkpoint,
    checkpoint_named,
    create_checkpoint,
    list_checkpoints,
)
from korg.text import one_line


def checkpoints(project: Project) -> list[CheckpointInfo]:
    found = sorted(list_checkpoints(project), key=lambda checkpoint: checkpoint.seq)
    return [_info(project, checkpoint) for checkpoint in found]


def checkpoint(project: Project, name: str, seq: int) -> CheckpointInfo:
    with session_of(project, "checkpoint") as recorder:
        create_checkpoint(recorder, name, seq)
    return _info(project, checkpoint_named(project, name))


def fork(project: Project, seq: int, folder: str) -> Forked:
    """No shell has read `folder`, and the user may not know where this process runs."""
    if not folder.strip() or one_line(folder) != folder:
        raise KorgError(f"`{one_line(folder, 80)}` is not a folder's path.", "Try ../another-try.")
    with create_fork(project, seq, project.root / os.path.expanduser(folder)) as made:
        return Forked(seq, one_line(str(made.root)))


def _info(project: Project, checkpoint: Checkpoint) -> CheckpointInfo:
    title = str(describe(entry_of(project, project.ledger.event(checkpoint.seq))))
    time = one_line(checkpoint.event.timestamp or "", 40)
    return CheckpointInfo(one_line(checkpoint.name), checkpoint.seq, title, time)
