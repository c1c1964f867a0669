"""Events that are on disk and not yet in the index.

A transaction for each event would cost more than its signatures, so a writer indexes several at
once: before a look-up that the backlog cannot answer, and when it closes. Any other process indexes
them from the file.
"""

import os
import struct
from pathlib import Path

from korg.ledger.events import STEP_STARTED
from korg.ledger.index import Index, Place, Progress, Row

MOST_EVENTS = 64

# The inode, size and change time.
_STAMP = struct.Struct("<QQq")


class Backlog:
    """Answers as `index` would with these events in it, while the file is as `progress` says."""

    def __init__(self, index: Index, indexed: Progress) -> None:
        self.rows: list[Row] = []
        self._index = index
        # The file before the first of these events, and after the last.
        self._indexed = self.progress = indexed
        self._seqs: dict[tuple[str, str | None], int] = {}

    def add(self, rows: list[Row], progress: Progress) -> None:
        self.rows += rows
        self._seqs.update(((row.session, row.source_id), row.seq) for row in rows)
        self.progress = progress

    def seqs(self, session: str, source_ids: list[str]) -> dict[str, int]:
        own = {name: seq for name in source_ids if (seq := self._seqs.get((session, name)))}
        return self._index.seqs(session, source_ids) | own

    def places(
        self, first: int, last: int, newest_first: bool, limit: int, where: dict[str, str | int]
    ) -> list[Place]:
        rows = [row for row in self.rows if first <= row.seq <= last]
        for key, value in where.items():
            rows = [row for row in rows if getattr(row, key) == value]
        own = [Place(row.seq, row.offset, row.length, row.hash) for row in rows]
        if newest_first and len(own) >= limit:
            return own[::-1][:limit]
        # Another process may have indexed some of these events.
        last = min(last, self.rows[0].seq - 1) if self.rows else last
        earlier = self._index.places(first, last, newest_first, limit, where)
        return (own[::-1] + earlier if newest_first else earlier + own)[:limit]

    def open_steps(self) -> list[int]:
        seqs = set(self._index.open_steps())
        for row in self.rows:
            if row.type == STEP_STARTED:
                seqs.add(row.seq)
            elif row.started:
                seqs.discard(row.started)
        return sorted(seqs)

    def settle(self) -> None:
        """Indexes the events, unless another process has moved the index on meanwhile."""
        if self.rows and self._index.progress() == self._indexed:
            with self._index.transaction():
                self._index.add(self.rows)
                self._index.set_progress(self.progress)


def write_stamp(path: str, progress: Progress) -> bool:
    """Note how an append left the file. Returns whether that could be done."""
    stamp = _STAMP.pack(int(progress.inode), progress.size, progress.changed)
    try:
        fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            return os.write(fd, stamp) == len(stamp)
        finally:
            os.close(fd)
    except OSError:
        return False


def edited_since_stamp(path: str, ledger: Path, now: Progress) -> bool:
    """Whether the file has changed other than by appends, which a lagging index cannot tell."""
    try:
        with open(path, "rb") as file:
            inode, size, changed = _STAMP.unpack(file.read())
    except (OSError, struct.error):
        return False
    if str(inode) != now.inode:
        return False
    if now.size <= size:
        return (now.size, now.changed) != (size, changed)
    # A writer that was killed before its stamp leaves an event. An editor leaves a blank line.
    with open(ledger, "rb") as file:
        return os.pread(file.fileno(), 1, size) != b"{"
