"""Sends a resident a request that is no hook."""

import marshal
import os
import sys
from typing import TYPE_CHECKING, Any

from korg.capture.resident import client

if TYPE_CHECKING:
    import _socket


def send_request(home: str, project: str, kind: str, details: Any) -> "_socket.socket":
    """The connection on which the answer will come. Raises `OSError`, and starts no resident."""
    if not client.is_wanted(dict(os.environb)):
        raise ConnectionRefusedError
    sockets = os.fsencode(os.path.join(home, client.SOCKETS))
    connection, pid = client.connect(sockets, f"{project}.sock")
    try:
        caller = sys.executable, client.__file__
        connection.sendall(marshal.dumps((caller, kind, details, client.proof_for(pid))))
        connection.shutdown(1)
    except OSError:
        connection.close()
        raise
    return connection
