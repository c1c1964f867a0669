"""The resident's end of its socket."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from korg.capture.resident.sockets import socket_path
from korg.history.project.projects import Project


class Listener(socket.socket):
    def __init__(self, path: Path) -> None:
        super().__init__(socket.AF_UNIX)
        self._path = path
        path.unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_PATH)
        try:
            self.bind(f"/proc/self/fd/{folder}/{path.name}")
        finally:
            os.close(folder)
        path.chmod(0o600)
        self._file = path.stat()
        self.listen(socket.SOMAXCONN)

    def is_reachable(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(self._path.stat(), self._file)
        return False

    def withdraw(self) -> None:
        """Remove the socket and the links to it, unless they are a successor's by now."""
        if self.is_reachable():
            for link in self._path.parent.iterdir():
                with suppress(OSError):
                    if os.readlink(link) == self._path.name:
                        link.unlink()
            self._path.unlink(missing_ok=True)


@contextmanager
def listening(project: Project) -> Iterator[Listener]:
    with Listener(socket_path(project)) as listener:
        try:
            yield listener
        finally:
            listener.withdraw()
