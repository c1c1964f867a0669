"""Finds and starts a project's resident. Its socket is under KORG_HOME, which the sandbox hides."""

import fcntl
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from korg.capture.resident import client
from korg.capture.resident.callers import is_confined
from korg.history.project import Project


def socket_path(project: Project) -> Path:
    return project.home / client.SOCKETS / f"{project.name}.sock"


def resident_pid(project: Project) -> int | None:
    """None if no resident listens for `project`. Asking neither starts one nor keeps it alive."""
    path = socket_path(project)
    try:
        connection, pid = client.connect(bytes(path.parent), path.name)
    except OSError:
        return None
    connection.close()
    return pid


def start(project: Project) -> None:
    """Starts the resident and does not wait for it. Raises `OSError`, also when one is running."""
    if is_confined(os.getpid()):
        raise PermissionError("A resident would inherit this sandbox")
    path = socket_path(project)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.parent.chmod(0o700)
    # The current folder gets a link to the socket, since a hook has no time to find its project.
    link = path.with_name(client.link_name())
    link.unlink(missing_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(path.name)
    (project.path / "cache").mkdir(mode=0o700, exist_ok=True)
    lock = os.open(project.path / "cache/resident", os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # It inherits the lock, and none of the pipes that the agent waits on.
        subprocess.Popen(
            [sys.executable, "-P", "-m", "korg.capture.resident", project.path],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
    finally:
        os.close(lock)
