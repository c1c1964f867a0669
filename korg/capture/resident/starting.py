"""Starting a project's resident, for the next hook. One runs at a time."""

import fcntl
import os
import subprocess
import sys

from korg.capture.resident.sockets import link_current_folder
from korg.history.project.projects import Project


def start(project: Project) -> None:
    """Does not wait for it. Raises `OSError`, also when one is running."""
    link_current_folder(project)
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
