"""Keeps a restore to its own folder, and words the command that does it in another."""

import shlex

from korg.errors import Refusal
from korg.history.project import Project
from korg.ledger.events import Event
from korg.text import one_line


def command_in(folder: Project, command: str) -> str:
    return f"`korg {command} --repo {one_line(shlex.quote(str(folder.root)), 4096)}`"


def require_here(project: Project, event: Event, command: str) -> None:
    """Refuses an event of another worktree. `command` is what the user asked for."""
    if event.seq > 1 and (other := project.folder_of(event)) is not project:
        raise Refusal(
            f"Step {event.seq} was in the worktree {one_line(other.root.name)}, not in this "
            "folder, so nothing was changed.",
            f"{command_in(other, command)} does it there.",
        )
