"""Keeps track of which agents' hooks record a project, as one empty file each in its store."""

import hashlib
import os
from pathlib import Path

from korg.durable import make_folder, replace_file
from korg.history.project.projects import Project
from korg.home import korg_home


def is_enrolled(project: Project, client: str) -> bool:
    return (_folder(project) / client).exists()


def enrolled_clients(project: Project) -> list[str]:
    return sorted(mark.name for mark in _folder(project).glob("[a-z]*") if not mark.suffix)


def enrol(project: Project, client: str) -> None:
    make_folder(_folder(project))
    replace_file(_folder(project) / client, b"")
    note_set_up(project, client)


def withdraw(project: Project, client: str) -> None:
    (_folder(project) / client).unlink(missing_ok=True)
    forget_set_up(project.first_root, client)


def note_set_up(project: Project, client: str) -> None:
    """Marks the project's folder outside its store, so that a hook can miss the store."""
    if not (mark := _mark(project.first_root, client, project.home)).exists():
        replace_file(mark, b"")


def was_set_up(folder: Path, client: str) -> Path | None:
    """The folder, `folder` or one above, that the user set up, whatever became of its history."""
    home = korg_home()
    return next((up for up in (folder, *folder.parents) if _mark(up, client, home).exists()), None)


def forget_set_up(root: Path | None, client: str) -> None:
    """Takes the mark from one folder, or with None from all."""
    home = korg_home()
    for mark in [_mark(root, client, home)] if root else home.glob(f"set-up-folders/{client}-*"):
        mark.unlink(missing_ok=True)


def move_set_up(project: Project, root: Path) -> None:
    for client in enrolled_clients(project):
        replace_file(_mark(root, client, project.home), b"")
        if root != project.root:
            _mark(project.root, client, project.home).unlink(missing_ok=True)


def _mark(root: Path, client: str, home: Path) -> Path:
    return home / f"set-up-folders/{client}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:32]}"


def _folder(project: Project) -> Path:
    return project.path / "enrolled"
