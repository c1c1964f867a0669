"""Opens what a command works on: the project, its settings and, for writing, a recorder."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from korg.cli.options import GLOBAL
from korg.cli.output import agrees, can_ask, err, notice
from korg.errors import KorgError
from korg.history.events import Actor, LedgerRewind, RestoreStarted
from korg.history.project import Project, find_project, former_history, project_at, project_root
from korg.history.read import interrupted_restore
from korg.ledger.events import Event
from korg.text import one_line

if TYPE_CHECKING:
    from korg.history.record import Recorder
    from korg.settings import Settings

_notice_once = cache(notice)
_declined: set[Path] = set()


def settings_for(root: Path, check: str | None = None, *, asking: bool = False) -> "Settings":
    """With `asking`, a user at a terminal can accept what the project's file needs accepted."""
    from korg.settings import accept, load_settings

    settings = load_settings(
        root, provider=GLOBAL.provider, model=GLOBAL.model, base_url=GLOBAL.base_url, check=check
    )
    if asking and settings.unaccepted.ignored and can_ask() and root not in _declined:
        show_unaccepted(settings)
        if agrees("Accept these settings?"):
            accept(settings)
            return settings_for(root, check)
        _declined.add(root)
    for message in settings.notices:
        _notice_once(message)
    return settings


def show_unaccepted(settings: "Settings") -> None:
    from korg.settings import SETTINGS_FILE

    err.print(f"The project's {SETTINGS_FILE} chooses where code is sent, or protects less:")
    for key, value in settings.unaccepted.shown:
        err.print(one_line(f"  {key} = {value}"), style="bold")


@contextmanager
def reading(*, recovering: bool = False) -> Iterator[Project]:
    """The project of a command that reads. Nothing is created.

    One that is `recovering` deals with an interrupted restore itself, and needs no notice of it.
    """
    try:
        project = find_project(GLOBAL.repo)
    except KorgError:
        notice_move(root := project_root(GLOBAL.repo))
        notice_former(project_at(root), always=True)
        raise
    with project:
        notice_former(project)
        _warn(project, recovering)
        yield project


def opened() -> Project:
    """The project, whose store is made on first use."""
    from korg.history.project import open_project
    from korg.history.read import left_behind, started_afresh

    former = left_behind(project_root(GLOBAL.repo))
    project = open_project(GLOBAL.repo)
    notice_former(project)
    if former:
        notice(started_afresh(former, project))
    return project


def notice_former(project: Project | None, *, always: bool = False) -> None:
    """Says where the history of the folder's former repository is: once, unless `always`."""
    if project and (former := former_history(project, once=not always)):
        notice(former)


def notice_move(root: Path) -> None:
    from korg.history.read import attach_command, left_behind, moved_from

    if former := left_behind(root):
        notice(f"{moved_from(former)} To go on with it: {attach_command(former, root)}")


@contextmanager
def writing(kind: str, check: str | None = None) -> Iterator[tuple["Recorder", "Settings"]]:
    """A new session in the project, whose store is made on first use."""
    # Bad settings must be refused before a store exists.
    settings = settings_for(project_root(GLOBAL.repo), check)
    with opened() as project:
        _warn(project)
        with session_in(project, kind, settings) as recorder:
            yield recorder, settings


@contextmanager
def session_in(
    project: Project, kind: str, settings: "Settings", *, watched: bool = False
) -> Iterator["Recorder"]:
    """If it is `watched`, only the session's first snapshot scans the whole folder."""
    # Importing libgit2 is slow, and commands that only read the ledger do without it.
    from korg.cli.render.progress import SnapshotProgress
    from korg.history.record import new_session, recording, watched_folder

    with (
        SnapshotProgress() as progress,
        watched_folder(project, settings.snapshot) if watched else nullcontext() as folder,
        recording(
            project, settings.snapshot, new_session(kind), Actor.CLI, progress, folder
        ) as recorder,
    ):
        recorder.warn = notice
        yield recorder


def half_done(intent: Event) -> str:
    is_rewind = isinstance(RestoreStarted.of(intent, None).closing, LedgerRewind)
    return (
        f"A {'rewind' if is_rewind else 'restore'} (event {intent.seq}) was "
        "interrupted, so the folder may be half restored. "
        "`korg rewind --continue` finishes it; `korg rewind --abort` undoes it."
    )


def _warn(project: Project, recovering: bool = False) -> None:
    if damage := project.ledger.damage():
        _notice_once(
            f"The ledger is damaged: {damage}. "
            "korg reads it only up to there and will not write to it; run `korg verify`."
        )
    elif not recovering and (intent := interrupted_restore(project)):
        _notice_once(half_done(intent))
