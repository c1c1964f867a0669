"""Keeps track of which agents' hooks record a project, as one empty file each in its store."""

from pathlib import Path

from korg.durable import make_folder, replace_file
from korg.history.project.projects import Project


def is_enrolled(project: Project, client: str) -> bool:
    return (_folder(project) / client).exists()


def enrolled_clients(project: Project) -> list[str]:
    return sorted(mark.name for mark in _folder(project).glob("[a-z]*") if not mark.suffix)


def enrol(project: Project, client: str) -> None:
    make_folder(_folder(project))
    replace_file(_folder(project) / client, b"")


def withdraw(project: Project, client: str) -> None:
    (_folder(project) / client).unlink(missing_ok=True)


def _folder(project: Project) -> Path:
    return project.path / "enrolled"
