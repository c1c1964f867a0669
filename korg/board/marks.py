"""Lists and makes checkpoints, and makes forks, for a dashboard."""

import os

from korg.board.shapes.travel import CheckpointInfo, Forked
from korg.errors import KorgError
from korg.history.events import Actor
from korg.history.forks.creating import create_fork
from korg.history.project.projects import Project
from korg.history.read.describe import describe
from korg.history.read.entries import entry_of
from korg.history.restore.checkpoints import (
    Checkpoint,
    checkpoint_named,
    create_checkpoint,
    list_checkpoints,
)
from korg.history.restore.session import session_of
from korg.text import one_line


def checkpoints(project: Project) -> list[CheckpointInfo]:
    found = sorted(list_checkpoints(project), key=lambda checkpoint: checkpoint.seq)
    return [_info(project, checkpoint) for checkpoint in found]


def checkpoint(project: Project, name: str, seq: int) -> CheckpointInfo:
    with session_of(project, "checkpoint", Actor.DASHBOARD) as recorder:
        create_checkpoint(recorder, name, seq)
    return _info(project, checkpoint_named(project, name))


def fork(project: Project, seq: int, folder: str) -> Forked:
    """Forks into `folder`, which may start with ~ or count from the project's folder."""
    if not folder.strip() or one_line(folder) != folder:
        raise KorgError(f"`{one_line(folder, 80)}` is not a folder's path.", "Try ../another-try.")
    root = project.root / os.path.expanduser(folder)
    with create_fork(project, seq, root, Actor.DASHBOARD) as made:
        return Forked(seq, one_line(str(made.root)))


def _info(project: Project, checkpoint: Checkpoint) -> CheckpointInfo:
    title = str(describe(entry_of(project, project.ledger.event(checkpoint.seq))))
    time = one_line(checkpoint.event.timestamp or "", 40)
    return CheckpointInfo(one_line(checkpoint.name), checkpoint.seq, title, time)
