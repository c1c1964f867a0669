"""Paths as the user types them."""

import os
from pathlib import Path

from korg.errors import KorgError
from korg.history.project import current_folder
from korg.spelling import as_on_disk, real_path


def in_project(path: str, root: Path, *, or_outside: bool = False) -> str:
    """A path counts from the current folder, or from the root if that is outside the project."""
    if not path:
        raise KorgError("The path is empty.", "Name a file or folder; `.` is the current one.")
    here = current_folder()
    full = Path(os.path.normpath((here if here.is_relative_to(root) else root) / path))
    full = Path(as_on_disk(full))
    # The way to the project may lead through a symlink. Inside it, none is followed.
    for top in reversed([full, *full.parents]):
        if top == root or real_path(top) == root:
            return str(full.relative_to(top))
    if or_outside:
        return str(real_path(full.parent) / full.name)
    raise KorgError(f"{path} is outside the project {root}.", "Name a path inside it.")


def or_stdin(path: Path) -> Path:
    return Path("/dev/stdin") if str(path) == "-" else path
