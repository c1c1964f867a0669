"""The listening end of a socket under KORG_HOME, which only this user can reach."""

import marshal
import os
import socket
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

from korg.capture.resident.callers import has_our_rights
from korg.capture.resident.client import peer_of

_SECONDS_TO_SEND = 1


class Listener(socket.socket):
    """It takes the path from any process that listened there before."""

    def __init__(self, path: Path) -> None:
        super().__init__(socket.AF_UNIX)
        self.path = path
        path.unlink(missing_ok=True)
        # The whole path may be too long for a socket's address.
        with chdir(path.parent):
            self.bind(path.name)
        path.chmod(0o600)
        self._file = path.stat()
        self.listen(socket.SOMAXCONN)

    def is_reachable(self) -> bool:
        """False once the socket is deleted, or is a successor's."""
        with suppress(OSError):
            return os.path.samestat(self.path.stat(), self._file)
        return False


def receive(connection: socket.socket) -> Any:
    """The fields of a request. None if it is cut short, or comes from a peer that is refused."""
    with suppress(OSError, EOFError, ValueError, TypeError, LookupError):
        pid = peer_of(connection)
        connection.settimeout(_SECONDS_TO_SEND)
        with connection.makefile("rb") as stream:
            fields = marshal.loads(stream.read())
        if has_our_rights(pid, fields[-1]):
            return fields
    return None
