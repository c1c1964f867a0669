"""Keeps a running total of a store's size, so that a snapshot need not measure the store."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

from korg.history.project import Project
from korg.settings import Settings, StoreSettings, load_settings

_MEASURE_EVERY_SECONDS = 600
_MEASURE_AT_CAP_SECONDS = 60
_TALLY = "cache/size"
# A store of fewer files is measured in a few milliseconds.
QUICK_FILES = 1000


def size_at_a_glance(project: Project) -> tuple[int, str | None]:
    """The bytes that a store takes. For one of many files that is the tally, with its date."""
    sizes = list(islice(project.file_sizes(), QUICK_FILES))
    if len(sizes) < QUICK_FILES:
        return sum(sizes), None
    tally = Tally(project, any_age=True)
    return tally.size, datetime.fromtimestamp(tally.measured, UTC).isoformat()


def forget_size(project: Project) -> None:
    """Discard the running total after the store has shrunk, so that snapshots resume at once."""
    (project.path / _TALLY).unlink(missing_ok=True)


def settings_of(project: Project) -> Settings:
    """The project's settings, with the last good rules of a file that is broken."""
    return load_settings(project.root, forgiving=True)


def size_warning(size: int, limits: StoreSettings) -> str | None:
    if size < limits.warn_mb << 20:
        return None
    return (
        f"This project's history takes {size >> 20:,} MiB ([store] warn_mb = {limits.warn_mb}). "
        "`korg gc` packs it, and `korg gc --older-than 30d` also drops old snapshots."
    )


class Tally:
    """The store's size when last measured, plus what snapshots have added since. A cache."""

    def __init__(self, project: Project, *, any_age: bool = False) -> None:
        self._project = project
        self._path = project.path / _TALLY
        self.size = self._added = self.measured = 0
        with suppress(OSError, ValueError):
            self.size, self._added, self.measured = map(int, self._path.read_text().split())
        recent = 0 <= time.time() - self.measured < _MEASURE_EVERY_SECONDS
        if not (recent or (any_age and self.measured)):
            self.measure()

    def was_too_high(self) -> bool:
        """Measure again, unless that was just done, and tell whether the store is smaller."""
        if not self._added and time.time() - self.measured < _MEASURE_AT_CAP_SECONDS:
            return False
        return self.size > self.measure()

    def measure(self) -> int:
        self._added = 0
        self.size, self.measured = self._project.disk_bytes(), int(time.time())
        self.add(0)
        return self.size

    def add(self, size: int) -> None:
        self.size += size
        self._added += size
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            self._path.touch(mode=0o600)
            # In place: some file systems flush a file that is truncated and written again.
            with open(self._path, "r+") as file:
                file.write(f"{self.size:20} {self._added:20} {self.measured:20}")
