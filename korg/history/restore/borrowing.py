"""Gets a restore's snapshots from the project's resident, whose watcher makes a scan needless.

The caller holds the project's lock, and the resident works under that. A resident that is waiting
for the lock cannot answer, so the caller gives up on one that is not at work for it.
"""

import marshal
from contextlib import suppress
from pathlib import Path
from socket import SocketType

from korg.capture.resident import send_request
from korg.durable import Lock
from korg.history.record import Recorder
from korg.workspace.trees import Snapshot

LEND = "lend"
_SECONDS_FOR_ANSWER = 1


def borrowed_snapshot(recorder: Recorder, *, checked: bool) -> tuple[Snapshot | None, int | None]:
    """The folder as it is now, or None if no resident gives that, and the `as_of` of its changes.

    If `checked`, the resident first looks wherever it has reason to doubt its watcher.
    """
    project, folder = recorder.project, recorder.folder
    # It may have read a file of which the resident has older bytes.
    if folder.has_scanned():
        return None, None
    wanted = str(folder.root), project.linked, repr(folder.settings), checked
    at_work = Lock(lending_lock(project.path))
    with suppress(OSError, EOFError, ValueError):
        connection = send_request(str(project.home), project.name, LEND, wanted)
        try:
            parts, as_of = marshal.loads(_answer(connection, at_work))
            return Snapshot(*parts), as_of
        finally:
            connection.close()
            # Its work ends before the project's lock can pass on. It begins none for one who left.
            with at_work.held():
                pass
    return None, None


def lending_lock(store: Path) -> Path:
    """What the resident locks while it works on a request."""
    return store / "cache"


def _answer(connection: SocketType, at_work: Lock) -> bytes:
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
