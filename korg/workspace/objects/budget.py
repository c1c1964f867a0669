"""Limits how long a snapshot may take and how much it may add to the store."""

import math
import time

from msgspec import Struct

from korg.errors import Refusal

# Set aside beyond a file's content, for its rows in a tree, a pack's index and the cache.
BYTES_PER_FILE = 512


class OverBudget(Refusal):
    """The snapshot was not taken."""


class OutOfTime(OverBudget):
    """What was read in time is kept, so the next snapshot has less to do."""


class TooManyFiles(OverBudget):
    """The folder has more files than a project may."""


class SnapshotBudget(Struct):
    room: float = math.inf
    # On the clock of `time.monotonic`.
    deadline: float = math.inf
    # The message and the hint for each way to exceed it.
    too_large: tuple[str, str] = ("", "")
    too_slow: tuple[str, str] = ("", "")
    # The bytes that the snapshot added, erring on the high side.
    spent: int = 0
    # The part of the room that ignored files leave to later snapshots.
    reserved: int = 0

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime(*self.too_slow)

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > self.room:
            raise OverBudget(*self.too_large)
