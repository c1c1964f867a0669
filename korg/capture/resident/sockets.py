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

# Gives a new parent the descriptor of the lock, and the socket's name, of its first resident.
FIRST = "KORG_RESIDENT_FIRST"


def socket_path(project: Project) -> Path:
    return project.home / client.SOCKETS / f"{project.name}.sock"


def store_of(socket: Path) -> Path:
    return socket.parents[1] / "projects" / socket.stem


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
    """Has the parent fork the resident, or else starts a parent and does not wait for it.

    Raises `OSError`.
    """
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
    if client.wake(bytes(path.parent), os.fsencode(path.name)):
        return
    if (lock := take_lock(project)) is None:
        return
    try:
        # It inherits the lock, and none of the pipes that the agent waits on.
        subprocess.Popen(
            [sys.executable, "-P", "-m", "korg.capture.resident", path.parent],
            cwd="/",
            env=os.environ | {FIRST: f"{lock} {path.name}"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
    finally:
        os.close(lock)


def take_lock(project: Project) -> int | None:
    """A descriptor with the lock that the project's one resident holds. None if it is taken."""
    (project.path / "cache").mkdir(mode=0o700, exist_ok=True)
    lock = os.open(project.path / "cache/resident", os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock
