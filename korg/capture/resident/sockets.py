"""Where a project's resident listens. It is under KORG_HOME, which the sandbox hides."""

import sys
from contextlib import suppress
from pathlib import Path

from korg.capture.resident import client
from korg.history.project.projects import Project


def socket_path(project: Project) -> Path:
    return project.home / client.SOCKETS / f"{project.name}.sock"


def resident_pid(project: Project) -> int | None:
    """None if no resident listens for `project`. Asking neither starts one nor keeps it alive."""
    if sys.platform != "linux":
        return None
    path = socket_path(project)
    try:
        connection, pid = client.connect(bytes(path.parent), path.name)
    except OSError:
        return None
    connection.close()
    return pid


def link_current_folder(project: Project) -> None:
    """A client knows its folder, but cannot afford to work out the project."""
    path = socket_path(project)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.parent.chmod(0o700)
    link = path.with_name(client.link_name())
    link.unlink(missing_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(path.name)
