"""Links that reach further back than one event: causes, and each session's own chain.

What they need to remember grows with the file, so it lives in a temporary SQLite database,
which keeps a small cache in memory and the rest in an unlinked file.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from korg.errors import KorgError
from korg.ledger.canonical import MAX_SAFE_INTEGER, ZERO_HASH, canonical
from korg.ledger.verify.chain import Link
from korg.ledger.verify.fields import as_integer, as_object
from korg.ledger.verify.verdict import Verdict

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE seqs (seq INTEGER PRIMARY KEY);
    CREATE TABLE unseen_causes (seq INTEGER, cause INTEGER);
    CREATE TABLE sessions (id BLOB PRIMARY KEY, entry_hash TEXT) WITHOUT ROWID;
"""


def check_causality(links: Iterable[Link], verdict: Verdict) -> Iterator[Link]:
    verdict.ran("dag")
    with _scratch_database() as database:
        seqs = _Seqs(database)
        for link in links:
            _check_seq(link, seqs, verdict)
            if link.intact:
                _check_causes(link, seqs, verdict)
            _check_session(link, database, verdict)
            yield link
        for seq, cause in seqs.missing_causes():
            verdict.fail("dag", f"seq {seq}: triggered_by {cause} names no event")


@contextmanager
def _scratch_database() -> Iterator[sqlite3.Connection]:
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

    def add(self, seq: int) -> None:
        if not self._run:
            self._run = range(seq, seq + 1)
        elif seq == self._run.stop:
            self._run = range(self._run.start, seq + 1)
        else:
            self._database.execute("INSERT INTO seqs VALUES (?)", (seq,))

    def require(self, cause: int, seq: int) -> None:
        # A cause must have a smaller seq, but may stand later in the file.
        if cause not in self:
            self._database.execute("INSERT INTO unseen_causes VALUES (?, ?)", (seq, cause))

    def missing_causes(self) -> Iterator[tuple[int, int]]:
        for seq, cause in self._database.execute("SELECT seq, cause FROM unseen_causes"):
            if cause not in self:
                yield seq, cause


def _check_seq(link: Link, seqs: _Seqs, verdict: Verdict) -> None:
    if link.seq is None or abs(link.seq) > MAX_SAFE_INTEGER:
        if link.intact and "seq_id" in link.event:
            verdict.fail("dag", f"{link.name}: seq_id is not an integer")
    elif link.seq in seqs:
        verdict.fail("dag", f"{link.name}: duplicate seq_id")
    else:
        seqs.add(link.seq)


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


def _check_session(link: Link, database: sqlite3.Connection, verdict: Verdict) -> None:
    session = as_object(as_object(link.event.get("metadata")).get("tags")).get("session")
    if not isinstance(session, str):
        return
    key = hashlib.sha256(canonical(session)).digest()[:16]
    # Damage to the main chain breaks this one too, and has been reported.
    if "session_prev_hash" in link.event and verdict.checks["chain"]:
        row = database.execute("SELECT entry_hash FROM sessions WHERE id = ?", (key,)).fetchone()
        if link.event["session_prev_hash"] != (row[0] if row else ZERO_HASH):
            verdict.fail(
                "chain", f"{link.name}: session_prev_hash does not name its session's last event"
            )
    database.execute("REPLACE INTO sessions VALUES (?, ?)", (key, link.stored_hash))
