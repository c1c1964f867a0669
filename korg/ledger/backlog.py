"""Events that are on disk and not yet in the index.

A transaction for each event would cost more than its signatures, so a writer indexes several at
once: before any look-up, and when it closes. Any other process indexes them from the file.
"""

import os
import struct
from pathlib import Path

from korg.ledger.index import Index, Progress, Row

MOST_EVENTS = 64

# The inode, size and change time.
_STAMP = struct.Struct("<QQq")


class Backlog:
    def __init__(self, indexed: Progress) -> None:
        self.rows: list[Row] = []
        # The file before the first of these events, and after the last.
        self._indexed = self.progress = indexed
        self._seqs: dict[tuple[str, str | None], int] = {}

    def add(self, rows: list[Row], progress: Progress) -> None:
        self.rows += rows
        self._seqs.update(((row.session, row.source_id), row.seq) for row in rows)
        self.progress = progress

    def seqs(self, session: str, source_ids: list[str]) -> dict[str, int]:
        return {name: seq for name in source_ids if (seq := self._seqs.get((session, name)))}

    def settle(self, index: Index) -> None:
        """Indexes the events, unless another process has moved the index on meanwhile."""
        if index.progress() == self._indexed:
            with index.transaction():
                index.add(self.rows)
                index.set_progress(self.progress)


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
