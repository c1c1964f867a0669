"""Which residents stay. An idle one leaves if enough others have a better claim to the memory.

A claim is the time of the last hook, plus more for each file that a return would have to scan.
Each resident judges for itself, so none waits for another or for their parent.
"""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

_IDLE_SECONDS = 900
_SUFFIX = ".claim"
# How many stay for the whole idle time.
KEPT = 3
# With 45,000 files, a project outranks every small one for the whole of the usual idle time.
_FILES_PER_SECOND = 50
# Whatever its rank, it outlasts a burst of hooks, and in a large project an agent's thinking.
_SHORTEST_STAY, _LONGEST_STAY = 2, 120


def idle_seconds() -> float:
    return float(os.environ.get("KORG_RESIDENT_IDLE_SECONDS") or _IDLE_SECONDS)


class Claim:
    """A file beside the socket, whose time is the claim. It counts only while it is locked."""

    def __init__(self, socket: Path) -> None:
        self.path = socket.with_suffix(_SUFFIX)
        self._fd = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(self._fd, fcntl.LOCK_SH)
        self.renew(0)

    def renew(self, files: int) -> None:
        """Call it after each hook, with the number of files that are watched."""
        now, worth = time.monotonic(), files / _FILES_PER_SECOND
        self._safe_until = now + min(max(worth, _SHORTEST_STAY), _LONGEST_STAY)
        self._ends = now + idle_seconds()
        rank = time.time() + worth
        with suppress(OSError):
            os.utime(self._fd, (rank, rank))

    def holds(self) -> bool:
        if (now := time.monotonic()) > self._ends:
            return False
        if now < self._safe_until:
            return True
        own = os.fstat(self._fd).st_mtime_ns
        others = self.path.parent.glob(f"*{_SUFFIX}")
        return sum(_outranks(other, own) for other in others) < KEPT


def _outranks(claim: Path, rank: int) -> bool:
    with suppress(OSError), open(claim, "rb") as file:
        if os.fstat(file.fileno()).st_mtime_ns > rank:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False
