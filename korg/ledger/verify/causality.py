"""Links that reach further back than one event: causes, and each session's own chain.

What they need to remember grows with the file, so it lives in a temporary SQLite database,
which keeps a small cache in memory and the rest in an unlinked file.
"""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from korg.errors import KorgError
from korg.ledger.canonical import MAX_SAFE_INTEGER, ZERO_HASH, canonical
from korg.ledger.untrusted import as_integer, as_object
from korg.ledger.verify.chain import Link
from korg.ledger.verify.stretches import Stretch
from korg.ledger.verify.verdict import Verdict

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE seqs (seq INTEGER PRIMARY KEY);
    CREATE TABLE unseen_causes (seq INTEGER, cause INTEGER);
    CREATE TABLE sessions (id BLOB PRIMARY KEY, entry_hash TEXT) WITHOUT ROWID;
"""


class Causality:
    def __init__(self, database: sqlite3.Connection, verdict: Verdict) -> None:
        self._seqs, self._sessions, self._verdict = _Seqs(database), _Sessions(database), verdict
        verdict.ran("dag")

    def check(self, link: Link) -> None:
        _check_seq(link, self._seqs, self._verdict)
        if link.intact:
            _check_causes(link, self._seqs, self._verdict)
        _check_session(link, self._sessions, self._verdict)

    def admits(self, stretch: Stretch) -> bool:
        links = stretch.session_links.items() if self._verdict.checks["chain"] else ()
        return not self._seqs.overlaps(stretch.seqs) and all(
            self._sessions.tip(session) == link for session, link in links
        )

    def take(self, stretch: Stretch) -> None:
        self._seqs.add(stretch.seqs)
        for seq, cause in stretch.causes:
            self._seqs.require(cause, seq)
        for session, tip in stretch.session_tips.items():
            self._sessions.advance(session, tip)

    def finish(self) -> None:
        for seq, cause in self._seqs.missing_causes():
            self._verdict.fail("dag", f"seq {seq}: triggered_by {cause} names no event")


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect("")) as database:
            database.executescript(_SCHEMA)
            yield database
    except sqlite3.OperationalError as error:
        raise KorgError(
            f"Cannot keep a temporary file while verifying: {error}.",
            "Set TMPDIR to a folder with free space.",
        ) from error


class _Seqs:
    """The seqs seen so far. The first gapless run, usually all of them, is only a range."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._run = range(0)

    def __contains__(self, seq: int) -> bool:
        query = "SELECT 1 FROM seqs WHERE seq = ?"
        return seq in self._run or bool(self._database.execute(query, (seq,)).fetchone())

    def add(self, seqs: range) -> None:
        if not self._run:
            self._run = seqs
        elif seqs.start == self._run.stop:
            self._run = range(self._run.start, seqs.stop)
        else:
            self._database.executemany("INSERT INTO seqs VALUES (?)", zip(seqs))

    def overlaps(self, seqs: range) -> bool:
        if max(seqs.start, self._run.start) < min(seqs.stop, self._run.stop):
            return True
        query = "SELECT 1 FROM seqs WHERE seq >= ? AND seq < ?"
        return bool(self._database.execute(query, (seqs.start, seqs.stop)).fetchone())

    def require(self, cause: int, seq: int) -> None:
        # A cause must have a smaller seq, but may stand later in the file.
        if cause not in self:
            self._database.execute("INSERT INTO unseen_causes VALUES (?, ?)", (seq, cause))

    def missing_causes(self) -> Iterator[tuple[int, int]]:
        for seq, cause in self._database.execute("SELECT seq, cause FROM unseen_causes"):
            if cause not in self:
                yield seq, cause


class _Sessions:
    """The hash of each session's last event."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def tip(self, session: str) -> object:
        query = "SELECT entry_hash FROM sessions WHERE id = ?"
        row = self._database.execute(query, (_key(session),)).fetchone()
        return row[0] if row else ZERO_HASH

    def advance(self, session: str, tip: str | None) -> None:
        self._database.execute("REPLACE INTO sessions VALUES (?, ?)", (_key(session), tip))


def _key(session: str) -> bytes:
    return hashlib.sha256(canonical(session)).digest()[:16]


def _check_seq(link: Link, seqs: _Seqs, verdict: Verdict) -> None:
    if link.seq is None or abs(link.seq) > MAX_SAFE_INTEGER:
        if link.intact and "seq_id" in link.event:
            verdict.fail("dag", f"{link.name}: seq_id is not an integer")
    elif link.seq in seqs:
        verdict.fail("dag", f"{link.name}: duplicate seq_id")
    else:
        seqs.add(range(link.seq, link.seq + 1))


def _check_causes(link: Link, seqs: _Seqs, verdict: Verdict) -> None:
    for holder in (link.event, as_object(link.event.get("metadata"))):
        if holder.get("triggered_by") is None:
            continue
        cause = as_integer(holder["triggered_by"])
        if cause is None:
            verdict.fail("dag", f"{link.name}: triggered_by is not an integer")
        elif link.seq is None or cause >= link.seq:
            verdict.fail("dag", f"{link.name}: triggered_by {cause} is not an earlier event")
        else:
            seqs.require(cause, link.seq)


def _check_session(link: Link, sessions: _Sessions, verdict: Verdict) -> None:
    session = as_object(as_object(link.event.get("metadata")).get("tags")).get("session")
    if not isinstance(session, str):
        return
    # Damage to the main chain breaks this one too, and has been reported.
    linked = "session_prev_hash" in link.event and verdict.checks["chain"]
    if linked and link.event["session_prev_hash"] != sessions.tip(session):
        verdict.fail(
            "chain", f"{link.name}: session_prev_hash does not name its session's last event"
        )
    sessions.advance(session, link.stored_hash)
