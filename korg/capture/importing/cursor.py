"""How far a growing file has been imported. A cache: without it the file is read again."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

import msgspec

from korg.agents.identity import fingerprint
from korg.agents.transcripts.parser import Mark, Memory
from korg.history.project import Project

_CHECKED_BYTES = 4096


class Cursor(msgspec.Struct):
    offset: int
    memory: Memory
    # Lines up to here are read again, but what is unknown in them has been counted.
    read_to: int = 0
    # The cursor holds only while the bytes before it, and the ledger's event, are still there.
    digest: str = ""
    seq: int = 0
    entry_hash: str = ""


def resume(project: Project, path: Path, file: IO[bytes]) -> Cursor | None:
    """Leaves `file` where reading goes on."""
    with suppress(OSError, msgspec.DecodeError):
        cursor = msgspec.json.decode(_place(project, path).read_bytes(), type=Cursor)
        event = project.ledger.last(through=cursor.seq)
        same_ledger = event and event.hash == cursor.entry_hash
        if same_ledger and _digest(file, cursor.offset) == cursor.digest:
            return cursor
    file.seek(0)
    return None


def is_read_through(project: Project, path: Path) -> bool:
    """Whether the file has the size that it had when it was last read."""
    with suppress(OSError, msgspec.DecodeError):
        cursor = msgspec.json.decode(_place(project, path).read_bytes(), type=Cursor)
        return cursor.read_to == path.stat().st_size
    return False


def save(project: Project, path: Path, file: IO[bytes], mark: Mark, was: Cursor) -> None:
    """Everything before `mark` must be in the ledger. Half a cursor reads as none."""
    memory = replace(mark.memory, counted=mark.memory.counted[: mark.counted])
    read_to = file.tell()
    if (was.offset, was.read_to) == (mark.offset, read_to) or not (tip := project.ledger.last()):
        return
    cursor = Cursor(mark.offset, memory, read_to, _digest(file, mark.offset), tip.seq, tip.hash)
    place = _place(project, path)
    with suppress(OSError, UnicodeError):
        place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Some file systems flush a file that is truncated and written again.
        place.unlink(missing_ok=True)
        place.write_bytes(msgspec.json.encode(cursor))


def _digest(file: IO[bytes], offset: int) -> str:
    start = file.seek(max(offset - _CHECKED_BYTES, 0))
    return hashlib.sha256(file.read(offset - start)).hexdigest()


def _place(project: Project, path: Path) -> Path:
    return project.path / "cache" / "import" / fingerprint(os.path.realpath(path))
