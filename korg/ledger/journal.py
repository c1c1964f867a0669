"""The ledger's file of lines: durable appends, and reads through the index."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO, TypeVar

from korg.durable import Lock, create_file
from korg.errors import KorgError
from korg.ledger.canonical import MAX_SAFE_INTEGER, ZERO_HASH, canonical, entry_hash, preimage
from korg.ledger.events import Event
from korg.ledger.index import Index, Place, Progress
from korg.text import well_formed

T = TypeVar("T")

_PAGE = 256
_sync_data = getattr(os, "fdatasync", os.fsync)


class DamagedLedger(KorgError):
    def __init__(self, path: Path, damage: str) -> None:
        super().__init__(
            f"The ledger {path} is damaged: {damage}.",
            "korg will not write to it. `korg verify` shows the damage. Restore its folder from a "
            "backup, or run `korg projects detach` to keep it as it is and record afresh.",
        )


class Journal:
    """Safe from many threads and processes. Reads see every event before any damage."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "ledger.jsonl"
        self.lock = Lock(folder)
        self._index_path = folder / "cache" / "index-1.sqlite"
        self._index: Index | None = None

    def close(self) -> None:
        if self._index:
            self._index.close()
            self._index = None

    def progress(self) -> Progress:
        return self._ask(Index.progress)

    def find(
        self,
        *,
        after: int = 0,
        through: int = MAX_SAFE_INTEGER,
        newest_first: bool = False,
        **where: str | int,
    ) -> Iterator[Event]:
        """Events whose `index.KEYS` have the given values, read a page at a time."""
        first, last = max(after + 1, 0), min(through, MAX_SAFE_INTEGER)
        where = {k: well_formed(v) if isinstance(v, str) else v for k, v in where.items()}
        for page in count():
            # Most callers want only the first event.
            size = _PAGE if page else 1
            if first > last:
                return
            places = self._places(first, last, newest_first, size, where)
            yield from self._read(places)
            if len(places) < size:
                return
            if newest_first:
                last = places[-1].seq - 1
            else:
                first = places[-1].seq + 1

    def last(self, *, through: int = MAX_SAFE_INTEGER, **where: str | int) -> Event | None:
        return next(self.find(after=0, through=through, newest_first=True, **where), None)

    def event(self, seq: int) -> Event:
        for event in self.find(after=seq - 1, through=seq):
            return event
        if damage := self.progress().damage:
            raise DamagedLedger(self.path, damage)
        tip = self.last()
        raise KorgError(
            f"There is no event {seq}; the ledger ends at {tip.seq if tip else 0}.",
            "Run `korg log --all` to see the events.",
        )

    def open_steps(self) -> list[Event]:
        """Start events that nothing has closed."""
        return [self.event(seq) for seq in self._ask(Index.open_steps)]

    def write(self, event: Event) -> None:
        """Append the next event; it is on disk on return. Hold the lock, with no torn line."""
        line = canonical(event.envelope) + b"\n"
        if not self.path.exists():
            create_file(self.path, b"")
        with open(self.path, "a+b") as file:
            # An editor may have dropped the newline after a whole event.
            if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                file.write(b"\n")
            offset = file.tell()
            file.write(line)
            file.flush()
            _sync_data(file.fileno())
            progress = _progress(os.fstat(file.fileno()), offset + len(line))
        # The event stands whatever becomes of the cache, which the next read brings up to date.
        if self._index:
            with suppress(sqlite3.Error), self._index.transaction():
                self._index.add(event, offset, len(line))
                self._index.set_progress(progress)

    def set_aside_torn_line(self) -> Path:
        """Move what follows the last whole event to a file of its own. Hold the lock."""
        end = self.progress().end
        with open(self.path, "r+b") as file:
            file.seek(end)
            torn = file.read()
            aside = self.path.with_name(f"torn-{end}-{entry_hash(torn)[:8]}")
            create_file(aside, torn)
            file.truncate(end)
            os.fsync(file.fileno())
        return aside

    def _places(
        self, first: int, last: int, newest_first: bool, size: int, where: dict[str, str | int]
    ) -> list[Place]:
        return self._ask(lambda index: index.places(first, last, newest_first, size, where))

    def _read(self, places: list[Place]) -> list[Event]:
        events = []
        if places:
            with open(self.path, "rb", buffering=0) as file:
                for place in places:
                    event = _event_at(file, place)
                    if event is None:
                        raise DamagedLedger(self.path, f"event {place.seq} fails its hash")
                    events.append(event)
        return events

    def _ask(self, question: Callable[[Index], T]) -> T:
        with self.lock.held():
            # A corrupt cache is made anew; where none can be written, it lives in memory.
            for _ in range(2):
                try:
                    if self._index is None:
                        self._index = self._open_index()
                    return question(self._caught_up(self._index))
                except sqlite3.Error:
                    self.close()
                    with suppress(OSError):
                        for path in self._index_path.parent.glob(f"{self._index_path.name}*"):
                            path.unlink()
            self._index = Index(None)
            return question(self._caught_up(self._index))

    def _open_index(self) -> Index:
        with suppress(OSError):
            self._index_path.parent.mkdir(mode=0o700, exist_ok=True)
        return Index(self._index_path)

    def _caught_up(self, index: Index) -> Index:
        known = index.progress()
        try:
            now = _progress(self.path.stat(), known.end, known.damage)
        except FileNotFoundError:
            now = Progress()
        if now == known:
            return index
        with index.transaction():
            if not now.inode:
                index.clear()
                index.set_progress(now)
                return index
            with open(self.path, "rb") as file:
                tip = index.places(1, MAX_SAFE_INTEGER, True, 1, {})
                # Anything but growth is somebody's edit, so the whole chain is checked again.
                grown = now.inode == known.inode and now.size > known.size and not known.damage
                if grown and tip and _event_at(file, tip[0]):
                    end, damage = _index_lines(index, file, known.end, tip[0].seq, tip[0].hash)
                else:
                    index.clear()
                    end, damage = _index_lines(index, file, 0, 0, ZERO_HASH)
            index.set_progress(now._replace(end=end, damage=damage))
        return index


def _progress(stat: os.stat_result, end: int, damage: str | None = None) -> Progress:
    return Progress(str(stat.st_ino), stat.st_size, stat.st_ctime_ns, end, damage)


def _index_lines(
    index: Index, file: BinaryIO, offset: int, seq: int, prev_hash: str
) -> tuple[int, str | None]:
    """Index the lines after event `seq`. Returns where the good ones end, and any damage."""
    file.seek(offset)
    for line in file:
        if line.strip():
            event = _intact(line)
            if event is None:
                torn = not line.endswith(b"\n")
                return offset, None if torn else f"the line after event {seq} fails its hash"
            if event.seq != seq + 1 or event.envelope.get("prev_hash") != prev_hash:
                return offset, f"event {event.seq} does not follow event {seq}"
            index.add(event, offset, len(line))
            seq, prev_hash = event.seq, event.hash
        offset += len(line)
    return offset, None


def _event_at(file: BinaryIO, place: Place) -> Event | None:
    event = _intact(os.pread(file.fileno(), place.length, place.offset))
    return event if event and event.hash == place.hash else None


def _intact(line: bytes) -> Event | None:
    try:
        envelope = json.loads(line)
        if isinstance(envelope, dict) and envelope.get("entry_hash") == entry_hash(
            preimage(envelope)
        ):
            return Event(envelope)
    except (ValueError, RecursionError):
        pass
    return None
