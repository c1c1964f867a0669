"""Finds the history that a folder left behind when it was moved or renamed."""

import os
import shlex
from contextlib import suppress
from itertools import islice
from pathlib import Path

from korg.errors import KorgError
from korg.history.project import Project, fork_state, project_at, store_paths

_SAMPLE = 200


def left_behind(root: Path) -> Project | None:
    """For a folder without history: of the projects whose folder is gone, the one most like it."""
    if project_at(root):
        return None
    alike = []
    for path in store_paths():
        # A history that cannot be read must not stand in the way of a new one.
        with suppress(KorgError, OSError), Project(path) as project:
            gone = project.attached and not os.path.lexists(project.root)
            if gone and fork_state(project) != "discarded":
                alike.append((_share_found(project, root), project))
    share, likeliest = max(alike, key=lambda each: each[0], default=(0, None))
    return likeliest if share > 0.5 else None


def moved_from(former: Project) -> str:
    return f"This folder may have moved from {former.root}, and its history has not followed."


def attach_command(former: Project, root: Path) -> str:
    return shlex.join(["korg", "projects", "attach", former.name, str(root)])


def started_afresh(former: Project, new: Project) -> str:
    return (
        f"{moved_from(former)} A new one starts here. To go on with the old one instead: "
        f"korg projects detach {new.name} && {attach_command(former, new.root)}"
    )


def _share_found(project: Project, root: Path) -> float:
    """How many of the files in its latest snapshot are in `root`, by name."""
    from korg.history.read.states import last_snapshot
    from korg.workspace.objects import FOLDER

    if project.ledger.last() is None:
        return 0
    entries = project.store.walk(last_snapshot(project.ledger, project.ledger.id).tree)
    paths = list(islice((path for path, entry in entries if entry.mode != FOLDER), _SAMPLE))
    return sum(os.path.lexists(root / path) for path in paths) / max(len(paths), 1)
