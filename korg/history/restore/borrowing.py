"""Gets a restore's snapshots from the project's resident, whose watcher makes a scan needless.

The caller holds the project's lock, and the resident works under that. A resident that is waiting
for the lock cannot answer, so the caller gives up on one that is not at work for it.
"""

import marshal
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from korg.capture.resident import send_request

if TYPE_CHECKING:
    import _socket
    from pathlib import Path

    from korg.durable import Lock
    from korg.history.record import Recorder
    from korg.workspace.trees import Snapshot

# The requests. The first has the resident look for writes that its watcher missed, and has no
# answer. The second does so too, unless that was done since a given time.
CHECK, LEND = "check", "lend"
_SECONDS_FOR_ANSWER = 1

_announced: float | None = None


def announce_restore() -> None:
    """Has the current folder's resident check every file, while this process loads the rest."""
    global _announced
    now, home = time.monotonic(), os.environ.get("KORG_HOME") or "~/.korg"
    with suppress(OSError):
        send_request(os.path.expanduser(home), None, CHECK, os.getcwd()).close()
        _announced = now


def borrowed_snapshot(
    recorder: "Recorder", *, checked: bool, meanwhile: Callable[[], object] = lambda: None
) -> "Snapshot | None":
    """The folder as it is now, or None if no resident gives that.

    If `checked`, it has the writes that no watcher sees, up to the announcement or else this call.
    `meanwhile` is called while a resident is at work.
    """
    from korg.durable import Lock
    from korg.workspace.trees import Snapshot

    project, folder = recorder.project, recorder.folder
    # It may have read a file of which the resident has older bytes.
    if folder.has_scanned():
        return None
    since = (_announced or time.monotonic()) if checked else None
    wanted = str(folder.root), project.linked, repr(folder.settings), since
    at_work = Lock(lending_lock(project.path))
    with suppress(OSError, EOFError, ValueError):
        connection = send_request(str(project.home), project.name, LEND, wanted)
        try:
            meanwhile()
            return Snapshot(*marshal.loads(_answer(connection, at_work)))
        finally:
            connection.close()
            # Its work ends before the project's lock can pass on. It begins none for one who left.
            with at_work.held():
                pass
    return None


def lending_lock(store: "Path") -> "Path":
    """What the resident locks while it works on either request."""
    return store / "cache"


def _answer(connection: "_socket.socket", at_work: "Lock") -> bytes:
    connection.settimeout(_SECONDS_FOR_ANSWER)
    answer = b""
    while True:
        try:
            while data := connection.recv(1 << 12):
                answer += data
            # The first byte only asked whether this process still waits.
            return answer[1:]
        except TimeoutError:
            with at_work.held_within(0) as is_idle:
                if is_idle:
                    raise
