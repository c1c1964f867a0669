"""The hybrid logical clock: it follows the wall clock, and never runs backwards."""

from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct

# A clock that is further ahead is not merged: the ledger's time could never come back from there.
MAX_SKEW_MS = 10_000


class Tick(NamedTuple):
    physical: int = 0  # milliseconds since the epoch
    logical: int = 0

    def next(self, now: datetime) -> "Tick":
        wall = int(now.timestamp() * 1000)
        return Tick(wall, 0) if wall > self.physical else Tick(self.physical, self.logical + 1)

    def merge(self, heard: "Tick | None", now: datetime) -> "Tick":
        """The next tick, which also comes after what another machine's clock said."""
        credible = heard and heard.ahead_of(now) <= MAX_SKEW_MS
        return (max(self, heard) if heard and credible else self).next(now)

    def ahead_of(self, now: datetime) -> int:
        return self.physical - int(now.timestamp() * 1000)


class Heard(Struct):
    """The latest that another machine's clock said."""

    tick: Tick | None = None


def now() -> datetime:
    return datetime.now(UTC)


def rfc3339(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
