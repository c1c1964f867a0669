"""The hybrid logical clock: it follows the wall clock, and never runs backwards."""

from datetime import UTC, datetime
from typing import NamedTuple


class Tick(NamedTuple):
    physical: int = 0  # milliseconds since the epoch
    logical: int = 0

    def next(self, now: datetime) -> "Tick":
        wall = int(now.timestamp() * 1000)
        return Tick(wall, 0) if wall > self.physical else Tick(self.physical, self.logical + 1)


def now() -> datetime:
    return datetime.now(UTC)


def rfc3339(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
