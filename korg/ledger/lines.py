"""The ledger as bytes: adding a line, and reading lines back with their hashes checked."""

import json
import os
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from korg.durable import append_unsynced, sync_data
from korg.errors import KorgError
from korg.ledger.canonical import entry_hash, preimage
from korg.ledger.events import Event
from korg.ledger.index import Index, Place, row_of

# By hash: lines that were found intact. A hook reads the same few again and again.
_checked: dict[str, bytes] = {}
_MOST_CHECKED, _LONGEST_CHECKED = 64, 1 << 14


class DamagedLedger(KorgError):
    def __init__(self, path: Path, damage: str) -> None:
        super().__init__(
            f"The ledger {path} is damaged: {damage}.",
            "korg will not write to it. `korg verify` shows the damage. Restore its folder from a "
            "backup, or run `korg projects detach` to keep it as it is and record afresh.",
        )


def append_line(fd: int, size: int, line: bytes, meanwhile: Callable[[], object]) -> int:
    """Appends and syncs a line, and returns its offset. On a failure the file keeps its `size`.

    `meanwhile` is called while the disk works.
    """
    # An editor may have dropped the newline after a whole event.
    lead = b"\n" if size and os.pread(fd, 1, size - 1) != b"\n" else b""
    try:
        append_unsynced(fd, size, lead + line)
        meanwhile()
        sync_data(fd)
    except OSError:
        # After a failed sync the line may never reach the disk, so nothing may be chained to it.
        with suppress(OSError):
            os.ftruncate(fd, size)
        raise
    return size + len(lead)


def events_at(path: Path, places: list[Place]) -> list[Event]:
    events = []
    if places:
        with open(path, "rb", buffering=0) as file:
            for place in places:
                event = event_at(file, place)
                if event is None:
                    raise DamagedLedger(path, f"event {place.seq} fails its hash")
                events.append(event)
    return events


def index_lines(
    index: Index, file: BinaryIO, offset: int, seq: int, prev_hash: str
) -> tuple[int, str | None]:
    """Index the lines after event `seq`. Returns where the good ones end, and any damage."""
    file.seek(offset)
    for line in file:
        if line.removeprefix(BOM_UTF8).strip():
            event = _intact(line)
            if event is None:
                torn = not line.endswith(b"\n")
                return offset, None if torn else f"the line after event {seq} fails its hash"
            if event.seq != seq + 1 or event.envelope.get("prev_hash") != prev_hash:
                return offset, f"event {event.seq} does not follow event {seq}"
            index.add([row_of(event, offset, len(line))])
            seq, prev_hash = event.seq, event.hash
        offset += len(line)
    return offset, None


def event_at(file: BinaryIO, place: Place) -> Event | None:
    line = os.pread(file.fileno(), place.length, place.offset)
    event = Event(json.loads(line)) if _checked.get(place.hash) == line else _intact(line)
    if not event or event.hash != place.hash:
        return None
    if len(_checked) >= _MOST_CHECKED:
        _checked.clear()
    if len(line) <= _LONGEST_CHECKED:
        _checked[place.hash] = line
    return event


def _intact(line: bytes) -> Event | None:
    with suppress(ValueError, RecursionError):
        stored = json.loads(line)
        if isinstance(stored, dict) and stored.get("entry_hash") == entry_hash(preimage(stored)):
            return Event(stored)
    return None
