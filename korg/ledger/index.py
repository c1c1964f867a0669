"""A cache that finds events without reading the ledger. Deleting it costs only time."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from korg.ledger.events import STEP_STARTED, Event

_SCHEMA = """
CREATE TABLE IF NOT EXISTS events (
    seq INTEGER PRIMARY KEY, offset INTEGER, length INTEGER, hash TEXT, source_id TEXT,
    started INTEGER, session TEXT, tool TEXT, type TEXT, snapshot_of TEXT, branch TEXT, agent TEXT);
-- Source ids are random. With the session first, appends touch few pages however long the ledger.
DROP INDEX IF EXISTS by_source_id;
CREATE INDEX IF NOT EXISTS by_source ON events (session, source_id)
    WHERE source_id IS NOT NULL;
-- Only model calls are looked for in every session, to tell that one is a fork of another.
CREATE INDEX IF NOT EXISTS by_model_call ON events (source_id)
    WHERE tool = 'llm_inference' AND source_id IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_started ON events (started) WHERE started IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_session ON events (session);
CREATE INDEX IF NOT EXISTS by_tool ON events (tool) WHERE tool IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_type ON events (type);
CREATE INDEX IF NOT EXISTS by_snapshot_of ON events (snapshot_of) WHERE snapshot_of IS NOT NULL;
CREATE TABLE IF NOT EXISTS open_steps (seq INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS progress (
    only INTEGER PRIMARY KEY, inode TEXT, size INTEGER, changed INTEGER, end INTEGER, damage TEXT);
"""

# Every session's name, in one seek each.
_SESSIONS = """
WITH RECURSIVE names(name) AS (
    SELECT min(session) FROM events UNION ALL
    SELECT (SELECT min(session) FROM events WHERE session > name) FROM names WHERE name NOTNULL)
SELECT name FROM names
"""

_NEAR_THE_END = 5000

# What events can be looked up by, the most selective first. `snapshot_of` is the branch of an
# event that holds a snapshot.
KEYS = ("source_id", "started", "session", "tool", "type", "snapshot_of", "branch", "agent")


class Place(NamedTuple):
    seq: int
    offset: int
    length: int
    hash: str


class Row(NamedTuple):
    """The columns of `events`."""

    seq: int
    offset: int
    length: int
    hash: str
    source_id: str | None
    started: int | None
    session: str
    tool: str | None
    type: str
    snapshot_of: str | None
    branch: str | None
    agent: str | None


def row_of(event: Event, offset: int, length: int) -> Row:
    branch = event.branch
    return Row(
        event.seq,
        offset,
        length,
        event.hash,
        event.tag("source_id"),
        event.started,
        event.session,
        event.tool,
        event.type,
        branch if event.snapshot else None,
        branch,
        event.agent,
    )


class Progress(NamedTuple):
    """The ledger file as it was when last indexed, and how far its good events reach."""

    inode: str = ""
    size: int = 0
    changed: int = 0
    end: int = 0
    damage: str | None = None


class Index:
    """Hold the ledger's lock for every call. Any call may raise `sqlite3.Error`."""

    def __init__(self, path: Path | None) -> None:
        self._db = sqlite3.connect(path or ":memory:", check_same_thread=False)
        try:
            # No sync per event, yet a power cut leaves the cache merely behind, never wrong.
            self._db.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
                f"PRAGMA checkpoint_fullfsync=ON; {_SCHEMA}"
            )
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._db:
            yield

    def clear(self) -> None:
        self._db.execute("DELETE FROM events")
        self._db.execute("DELETE FROM open_steps")

    def progress(self) -> Progress:
        row = self._db.execute("SELECT inode, size, changed, end, damage FROM progress").fetchone()
        return Progress(*row or ())

    def set_progress(self, progress: Progress) -> None:
        self._db.execute("REPLACE INTO progress VALUES (1, ?, ?, ?, ?, ?)", progress)

    def add(self, rows: list[Row]) -> None:
        self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        for row in rows:
            if row.type == STEP_STARTED:
                self._db.execute("INSERT INTO open_steps VALUES (?)", (row.seq,))
            elif row.started:
                self._db.execute("DELETE FROM open_steps WHERE seq = ?", (row.started,))

    def places(
        self, first: int, last: int, newest_first: bool, limit: int, where: dict[str, str | int]
    ) -> list[Place]:
        keys = sorted(where, key=KEYS.index)
        # A unary plus keeps SQLite from choosing the index of a less selective key.
        indexed = ("source_id", "session") if "source_id" in keys else keys[:1]
        tests = "".join(f" AND {'+' * (key not in indexed)}{key} = ?" for key in keys)
        if "source_id" in keys and "session" not in keys:
            tests += f" AND session IN ({_SESSIONS})"
        table = "events INDEXED BY by_source" if "source_id" in keys else "events"
        rows = self._db.execute(
            f"SELECT seq, offset, length, hash FROM {table} WHERE seq BETWEEN ? AND ?{tests}"
            f" ORDER BY seq {'DESC' if newest_first else 'ASC'} LIMIT ?",
            (first, last, *(where[key] for key in keys), limit),
        )
        return [Place(*row) for row in rows]

    def seqs(self, session: str, source_ids: list[str]) -> dict[str, int]:
        # A join, as for `IN` SQLite would go through the whole session.
        values = _padded(source_ids)
        wanted = ", ".join(["(?)"] * len(values))
        query = f"SELECT source_id, seq FROM (VALUES {wanted}) CROSS JOIN events"
        on = "INDEXED BY by_source ON session = ? AND source_id = column1"
        return dict(self._db.execute(f"{query} {on}", (*values, session)))

    def model_calls(self, source_ids: list[str]) -> list[tuple[str, int]]:
        values = _padded(source_ids)
        marks = ", ".join("?" * len(values))
        query = "SELECT source_id, seq FROM events INDEXED BY by_model_call"
        where = f"tool = 'llm_inference' AND source_id IS NOT NULL AND source_id IN ({marks})"
        return self._db.execute(f"{query} WHERE {where}", values).fetchall()

    def sessions(self, prefix: str) -> list[str]:
        rows = self._db.execute(
            "SELECT DISTINCT session FROM events WHERE session BETWEEN ? AND ?",
            (prefix, prefix + "\U0010ffff"),
        )
        return [session for (session,) in rows]

    def latest_sessions(self, limit: int) -> list[tuple[str, int, int]]:
        first, last = (
            f"(SELECT {f}(seq) FROM events WHERE session = name)" for f in ("min", "max")
        )
        lately = "SELECT DISTINCT +session AS name FROM events WHERE seq > :after"
        (tip,) = self._db.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()
        # Where sessions are many they are short, and those that began last lie near the end.
        near = [(lately, max(tip - times * _NEAR_THE_END, 0)) for times in (1, 2, 8)]
        for names, after in (*near, (_SESSIONS, 0)):
            query = f"SELECT name, {first} AS began, {last} FROM ({names}) WHERE began > :after"
            bounds = {"after": after, "limit": limit}
            found = self._db.execute(f"{query} ORDER BY 2 DESC LIMIT :limit", bounds).fetchall()
            if len(found) == limit or not after:
                break
        return found

    def seqs_of_type(self, event_type: str) -> list[int]:
        query = "SELECT seq FROM events WHERE type = ? ORDER BY seq"
        return [seq for (seq,) in self._db.execute(query, (event_type,))]

    def branches_of_type(self, event_type: str) -> set[str]:
        query = "SELECT DISTINCT branch FROM events WHERE type = ? AND branch NOTNULL"
        return {branch for (branch,) in self._db.execute(query, (event_type,))}

    def sessions_of_open_steps(self) -> dict[int, str]:
        query = "SELECT seq, session FROM open_steps CROSS JOIN events USING (seq) ORDER BY seq"
        return dict(self._db.execute(query))

    def open_steps(self) -> list[int]:
        return [seq for (seq,) in self._db.execute("SELECT seq FROM open_steps ORDER BY seq")]


def _padded(values: list[str]) -> list[str | None]:
    """Filled up to a power of two, as a statement for each count would stay in memory."""
    return [*values, *[None] * (2 ** (len(values) - 1).bit_length() - len(values))]
