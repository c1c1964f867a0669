"""Which project a hook records. A session keeps its project when its agent changes folder."""

import json
import os
from contextlib import suppress
from pathlib import Path

from korg.agents.identity import fingerprint, session_name
from korg.agents.protocol import Agent
from korg.agents.registry import caller_of_hook
from korg.errors import KorgError
from korg.history.project import (
    Project,
    follow_move,
    is_enrolled,
    may_be_project,
    open_project,
    project_around,
    root_around,
    up_to_date,
)
from korg.home import korg_home
from korg.spelling import real_path

_MARKS = "cache/hooked"


def is_elsewhere(client: str, data: bytes) -> bool:
    """Whether a delivery surely concerns no project that was set up. Most do not, so this is quick.

    A payload without `cwd` and `session_id`, such as a probe, is left to the full hook.
    """
    try:
        fields = json.loads(data)
        if not os.path.isabs(fields["cwd"]):
            return False
        session = session_name(caller_of_hook(client, data).name, fields["session_id"])
        return project_for(client, real_path(fields["cwd"]), session, everywhere=False) is None
    except Exception:
        return False


def is_left_to_own_hook(client: str, caller: Agent, folder: Path, session: str) -> bool:
    """Whether `caller` ran the hook of another `client`, and has one of its own that records."""
    if caller.name == client:
        return False
    from korg.agents.setup.hook_line import is_global, missing_interpreter
    from korg.agents.setup.protocol import Receipt

    try:
        commands, state, _ = caller.setup.inspect(Receipt())
    except KorgError:
        return False
    if state != "ok" or not commands or any(map(missing_interpreter, commands)):
        return False
    return project_for(caller.name, folder, session, any(map(is_global, commands))) is not None


def project_for(client: str, folder: Path, session: str, everywhere: bool) -> Project | None:
    """The project in which to record the session, or None if the hook is to do nothing."""
    home = korg_home()
    for bound in map(Project, _stores_bound_to(session, home)):
        if not (folder.is_relative_to(bound.root) and bound.root.is_dir()):
            # A client may go on naming its folder by the path from before a move.
            follow_move(folder if folder.is_dir() else _own_folder(folder), home, closely=False)
            bound = Project(bound.path)
        if bound.attached and (everywhere or is_enrolled(bound, client)):
            return up_to_date(_folder_in(bound, folder, session))
    follow_move(folder, home, closely=False)
    if not may_be_project(folder, home):
        return None
    if project := project_around(folder):
        return up_to_date(project) if everywhere or is_enrolled(project, client) else None
    return open_project(root_around(folder)) if everywhere else None


def _stores_bound_to(session: str, home: Path) -> list[Path]:
    projects, mark = f"{home}/projects", f"{_MARKS}/{fingerprint(session)}"
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        stores = (f"{projects}/{name}" for name in os.listdir(projects))
        return [Path(store) for store in stores if os.access(f"{store}/{mark}", os.F_OK)]
    return []


def _folder_in(bound: Project, folder: Path, session: str) -> Project:
    """The history's folder that the agent is in, or else the one that it was in last."""
    # This spares reading the record of every other project.
    if folder == bound.root:
        return bound
    if (here := project_around(folder)) and here.path == bound.path:
        return here
    if len(bound.folders()) == 1:
        return bound
    last = bound.ledger.last(session=session)
    return bound.folder_of(last) if last else bound


def _own_folder(otherwise: Path) -> Path:
    try:
        return real_path(Path.cwd())
    except OSError:
        return otherwise


def bind(project: Project, session: str, *, has_ended: bool) -> None:
    """Ties the session to the project, until it has ended."""
    mark = project.path / _MARKS / fingerprint(session)
    if has_ended:
        mark.unlink(missing_ok=True)
    elif not mark.exists():
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
