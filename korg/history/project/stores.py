"""Creates a project's store, attaches it to a folder, detaches it and removes it."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from korg.durable import Lock, make_folder
from korg.errors import KorgError
from korg.history.project.projects import (
    RECORD,
    REMOTES,
    Project,
    current_project,
    is_pulled,
    may_be_project,
    note_repository,
    project_at,
    project_root,
    store_paths,
    write_record,
)
from korg.home import korg_home
from korg.spelling import real_path


def open_project(repo: Path | None, home: Path | None = None) -> Project:
    """The project of a command that records. Its store is made on first use."""
    from korg.history.project.moves import note_folder

    home = real_path(home) if home else korg_home()
    root = project_root(repo, home)
    _require_own(root)
    _check_root(root, home)
    if not root.is_dir():
        raise KorgError(
            f"The folder {root} is gone.",
            "`korg rewind` brings back a project's files; if it has moved, see `korg projects`.",
        )
    if project := current_project(root, home):
        note_folder(project.path)
        return project
    make_folder(home / "projects")
    with Lock(home / "projects").held():
        return project_at(root, home) or new_project(root, home, attached=True)


def new_project(root: Path, home: Path, *, attached: bool) -> Project:
    from korg.history.project.moves import note_folder
    from korg.workspace.objects import Store

    path = home / "projects" / f"{plain_name(root.name)}-{os.urandom(4).hex()}"
    make_folder(path)
    Store.create(path / "snapshots.git")
    note_repository(path, root)
    # The record comes last: a store without one is not a project.
    write_record(path, root, attached=attached)
    note_folder(path)
    return Project(path)


def plain_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", name).strip("-.")[:40] or "project"


def store_named(name: str) -> Path:
    for path in store_paths():
        if path.name == name:
            return path
    raise KorgError(f"There is no project named {name}.", "`korg projects` lists the names.")


def attach_store(path: Path, root: Path) -> None:
    from korg.history.project.enrolment import move_set_up
    from korg.history.project.moves import note_folder

    home = path.parent.parent
    _require_own(path)
    _check_root(root, home)
    with Lock(path.parent).held():
        other = project_at(root, home)
        if other and other.path != path and not other.linked:
            raise KorgError(
                f"{root} already has the history {other.name}.",
                f"Run `korg projects detach {other.name}` first; that keeps it.",
            )
        note_repository(path, root)
        with suppress(KorgError, OSError):
            move_set_up(Project(path), root)
        write_record(path, root, attached=True)
        note_folder(path)


def detach_store(project: Project) -> None:
    write_record(project.path, project.first_root, attached=False)


def remove_store(path: Path) -> None:
    """Erase a store for good. The project's folder is not touched."""
    with Lock(path).held():
        (path / RECORD).unlink()
        shutil.rmtree(path)
    discard_remote_copies(path.parent.parent)


def discard_remote_copies(home: Path) -> None:
    """Delete sync's copies of remotes, which hold whatever was pushed or pulled."""
    if (folder := home / REMOTES).is_dir():
        with Lock(folder).held():
            for copy in list(folder.iterdir()):
                shutil.rmtree(copy)


def _require_own(path: Path) -> None:
    if is_pulled(path):
        from korg.ledger.ledger import Ledger

        Ledger(path, None).require_own()


def _check_root(root: Path, home: Path) -> None:
    if not may_be_project(root, home):
        raise KorgError(
            f"{root} cannot be a project: korg does not record your home folder, / or itself.",
            "Change to the project's folder, or pass --repo DIR.",
        )
