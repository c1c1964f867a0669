"""The ledger's file of lines: durable appends, and reads through the index."""

import hmac
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import TypeVar

from korg.durable import Lock, create_file, replace_file, sync_data, sync_file
from korg.errors import KorgError
from korg.ledger.backlog import MOST_EVENTS, Backlog, edited_since_stamp, write_stamp
from korg.ledger.canonical import MAX_SAFE_INTEGER, ZERO_HASH, canonical
from korg.ledger.events import Event
from korg.ledger.index import Index, Progress, Row, row_of
from korg.ledger.lines import DamagedLedger, append_line, event_at, events_at, index_lines
from korg.ledger.texts import Texts
from korg.patterns import lazy_regex
from korg.text import well_formed

T = TypeVar("T")

_PAGE = 256
# What agents and runs make of a prompt, a call or a job to know it again.
_FINGERPRINT = lazy_regex(r"\b(?:[0-9a-f]{16}|[0-9a-f]{24})\b")


class Journal:
    """Reads and appends events, from any thread or process. Reads stop at any damage."""

    def __init__(self, folder: Path, upgrade: Callable[[], None] = lambda: None) -> None:
        """`upgrade` is called before the first text is stored, which format 1 cannot hold."""
        self.path = folder / "ledger.jsonl"
        self.texts = Texts(self.path, upgrade)
        self._disguise_path = folder / "ids.key"
        self.lock = Lock(folder)
        self._index_path = folder / "cache" / "index-1.sqlite"
        self._index: Index | None = None
        self._backlog: Backlog | None = None
        # How the last append left the file. While the index lags, this tells appends from edits.
        self._stamp_path = f"{self._index_path}-stamp"

    def close(self) -> None:
        if self._backlog and self._backlog.rows:
            with suppress(OSError, sqlite3.Error), self.lock.held():
                self._settle()
        self._backlog = None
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
        if isinstance(given := where.get("source_id"), str) and _FINGERPRINT.search(given):
            # Format 1 stored it as it is.
            as_given = self._page(first, last, newest_first, 1, where)
            where["source_id"] = given if as_given else self.disguised(given)
        # Most callers want only the first few events.
        for size in chain((1, 4, 16, 24, 48, 96), repeat(_PAGE)):
            if first > last:
                return
            events = self._page(first, last, newest_first, size, where)
            yield from events
            if len(events) < size:
                return
            if newest_first:
                last = events[-1].seq - 1
            else:
                first = events[-1].seq + 1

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

    def seqs(self, session: str, source_ids: list[str]) -> dict[str, int]:
        """The seq of each of these source ids that is recorded. All must be well formed."""
        given = {form: each for each in source_ids for form in (each, self.disguised(each))}
        found = self._ask_backlog(lambda index: index.seqs(session, list(given)))
        return {given[form]: seq for form, seq in found.items()}

    def model_calls(self, source_ids: list[str]) -> list[tuple[str, Event]]:
        """The model calls of any session that have one of these source ids, each with that id."""
        given = {well_formed(each): each for each in source_ids}
        given |= {self.disguised(form): each for form, each in given.items()}
        found = self._ask(lambda index: index.model_calls(list(given)))
        return [(given[form], self.event(seq)) for form, seq in found]

    def disguised(self, name: str) -> str:
        """`name` as it is stored. A fingerprint in it would let a reader test guesses of a text."""
        return _FINGERPRINT.sub(self._keyed, name)

    def _keyed(self, fingerprint: re.Match[str]) -> str:
        keyed = self._disguise.copy()
        keyed.update(fingerprint[0].encode())
        return keyed.hexdigest()[:28]

    @cached_property
    def _disguise(self) -> hmac.HMAC:
        if not self._disguise_path.exists():
            create_file(self._disguise_path, os.urandom(32))
        return hmac.new(self._disguise_path.read_bytes(), digestmod="sha256")

    def sessions(self, prefix: str = "") -> list[str]:
        """The names of the sessions that start with `prefix`."""
        return self._ask(lambda index: index.sessions(well_formed(prefix)))

    def latest_sessions(self, limit: int) -> list[tuple[str, int, int]]:
        """The name, first seq and last seq of the sessions that began last, newest first."""
        return self._ask(lambda index: index.latest_sessions(limit))

    def seqs_of_type(self, event_type: str) -> list[int]:
        """The seqs of the events of one type, from the index alone."""
        return self._ask(lambda index: index.seqs_of_type(event_type))

    def branches_of_type(self, event_type: str) -> set[str]:
        """The branches that have an event of this type, from the index alone."""
        return self._ask(lambda index: index.branches_of_type(event_type))

    def sessions_of_open_steps(self) -> dict[int, str]:
        """The session of each open step by its seq, oldest first, from the index alone."""
        return self._ask(Index.sessions_of_open_steps)

    def open_steps(self) -> list[Event]:
        """Start events that nothing has closed."""
        return [self.event(seq) for seq in self._ask_backlog(lambda index: index.open_steps())]

    def unchanged_since(self, progress: Progress) -> bool:
        return self._on_disk(progress) == progress

    def write(self, *events: Event, meanwhile: Callable[[], object] = lambda: None) -> Progress:
        """Append the next events; they are on disk on return. Hold the lock, with no torn line.

        `meanwhile` is called while the disk works.
        """
        lines = [canonical(event.envelope, encoded=True) + b"\n" for event in events]
        data = b"".join(lines)
        if events[0].seq == 1:
            create_file(self.path, b"")
        fd = os.open(self.path, os.O_RDWR | os.O_APPEND)
        try:
            stat = os.fstat(fd)
            offset = append_line(fd, stat.st_size, data, meanwhile)
            progress = _progress(os.fstat(fd), offset + len(data))
        finally:
            os.close(fd)
        rows = []
        for event, line in zip(events, lines, strict=True):
            rows.append(row_of(event, offset, len(line)))
            offset += len(line)
        # An event stands whatever becomes of the cache, which the next read brings up to date.
        with suppress(OSError, sqlite3.Error):
            self._index_later(rows, _progress(stat, stat.st_size), progress)
        return progress

    def sync(self) -> None:
        """Make durable the lines of a writer that was killed before it could."""
        with open(self.path, "rb") as file:
            sync_data(file.fileno())

    def set_aside_torn_line(self, aside: Path) -> None:
        """Move what follows the last whole event to the end of `aside`. Hold the lock."""
        end = self.progress().end
        with open(self.path, "r+b") as file:
            file.seek(end)
            torn = file.read()
            kept = aside.read_bytes() if aside.exists() else b""
            if not kept.endswith(torn):
                replace_file(aside, kept + b"\n" + torn if kept else torn)
            file.truncate(end)
            sync_file(file.fileno())

    def _index_later(self, rows: list[Row], before: Progress, after: Progress) -> None:
        backlog, self._backlog = self._backlog, None
        if not (backlog and backlog.progress == before):
            if not (self._index and self._index.progress() == before):
                # An edit since the last append must still show, so that stamp matches no file.
                edited = edited_since_stamp(self._stamp_path, self.path, before)
                write_stamp(self._stamp_path, after._replace(changed=0) if edited else after)
                return
            backlog = Backlog(self._index, before)
        stamped = write_stamp(self._stamp_path, after)
        backlog.add(rows, after)
        self._backlog = backlog
        if not stamped or len(backlog.rows) >= MOST_EVENTS:
            self._settle()

    def _settle(self) -> None:
        backlog, self._backlog = self._backlog, None
        if backlog:
            backlog.settle()

    def _page(
        self, first: int, last: int, newest_first: bool, size: int, where: dict[str, str | int]
    ) -> list[Event]:
        def read(index: Index | Backlog) -> list[Event]:
            found = events_at(self.path, index.places(first, last, newest_first, size, where))
            return self.texts.added_to(found)

        return self._ask_backlog(read)

    def _ask_backlog(self, question: Callable[[Index | Backlog], T]) -> T:
        """`_ask`, but while nobody else has changed the file, nothing is written to the index."""
        with self.lock.held():
            if self._backlog and self.unchanged_since(self._backlog.progress):
                with suppress(sqlite3.Error, DamagedLedger):
                    return question(self._backlog)
            return self._ask(question)

    def _ask(self, question: Callable[[Index], T]) -> T:
        with self.lock.held():
            # A cache that is corrupt, or disagrees with the file, is made anew. Where none can be
            # written, it lives in memory.
            for _ in range(2):
                try:
                    if self._index is None:
                        self._index = self._open_index()
                    self._settle()
                    return question(self._caught_up(self._index))
                except (sqlite3.Error, DamagedLedger):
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

    def _on_disk(self, known: Progress) -> Progress:
        try:
            return _progress(os.stat(self.path), known.end, known.damage)
        except FileNotFoundError:
            return Progress()

    def _caught_up(self, index: Index) -> Index:
        known = index.progress()
        now = self._on_disk(known)
        if now == known:
            self._backlog = Backlog(index, now)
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
                if (
                    grown
                    and not edited_since_stamp(self._stamp_path, self.path, now)
                    and tip
                    and event_at(file, tip[0])
                ):
                    end, damage = index_lines(index, file, known.end, tip[0].seq, tip[0].hash)
                else:
                    index.clear()
                    end, damage = index_lines(index, file, 0, 0, ZERO_HASH)
            index.set_progress(now._replace(end=end, damage=damage))
        return index


def _progress(stat: os.stat_result, end: int, damage: str | None = None) -> Progress:
    return Progress(str(stat.st_ino), stat.st_size, stat.st_ctime_ns, end, damage)
