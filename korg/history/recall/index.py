"""The SQLite index of one ledger's documents, their words and their vectors.

One on disk is open only while its folder is locked, so erasing it leaves no copy behind a file
descriptor. Whoever holds that lock must not wait for the ledger's, which an eraser may hold.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from korg.durable import Lock, make_folder, sync_folder
from korg.history.events import AgentToolCall
from korg.history.project import Project
from korg.history.recall import words
from korg.history.recall.documents import Document, read_document
from korg.history.recall.query import Progress, RecallQuery
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.text import well_formed

if TYPE_CHECKING:
    from korg.similarity.embedding import Embedder

# An index is brought up to date in batches, each of which survives an interruption.
BATCH = 2000
_EMBEDDED_AT_ONCE = 16
# Ranking costs time for each match, so only the newest ones compete.
RANKED = 5000

_SCHEMA = """
PRAGMA synchronous=NORMAL; PRAGMA checkpoint_fullfsync=ON; PRAGMA temp_store=MEMORY;
CREATE TABLE IF NOT EXISTS documents (id INTEGER PRIMARY KEY,
    seq INTEGER, session TEXT, agent TEXT, tool TEXT, timestamp TEXT, gist TEXT);
CREATE INDEX IF NOT EXISTS by_filters ON documents (session, tool);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    text, content='', tokenize='porter unicode61 remove_diacritics 2');
CREATE TABLE IF NOT EXISTS vectors (id INTEGER PRIMARY KEY, vector BLOB);
CREATE TABLE IF NOT EXISTS tip (only INTEGER PRIMARY KEY, seq INTEGER, hash TEXT);
"""
_WANTED = """session BETWEEN :session AND :session || char(0x10ffff)
    AND (:tools = '[]' OR tool IN (SELECT value FROM json_each(:tools)))"""
_UNEMBEDDED = f"id NOT IN (SELECT id FROM vectors) AND gist != '' AND {_WANTED}"

# The seq and hash of the last event that was indexed.
Tip = tuple[int, str]
EMPTY: Tip = (0, "")
T = TypeVar("T")
Opener = Callable[[], AbstractContextManager["RecallIndex"]]

# Damage that SQLite does not notice shows as rows of the wrong shape.
_FAULTS = (sqlite3.Error, OSError, TypeError, ValueError)


class RecallIndex:
    """The index, for one thread at a time. What is changed is lost unless `commit` follows."""

    def __init__(self, path: Path | None) -> None:
        self._db = sqlite3.connect(path or ":memory:", check_same_thread=False)
        try:
            self._db.executescript(_SCHEMA)
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def commit(self) -> None:
        self._db.commit()

    def clear(self) -> None:
        self._db.execute("INSERT INTO words (words) VALUES ('delete-all')")
        for table in ("documents", "vectors", "tip"):
            self._db.execute(f"DELETE FROM {table}")

    def tip(self) -> Tip:
        return self._db.execute("SELECT seq, hash FROM tip").fetchone() or EMPTY

    def set_tip(self, tip: Tip) -> None:
        self._db.execute("REPLACE INTO tip VALUES (1, ?, ?)", tip)

    def add(self, key: int, document: Document, text: str) -> None:
        self._db.execute("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?)", (key, *document))
        if text:
            insert = "INSERT INTO words (rowid, text) VALUES (?, ?)"
            self._db.execute(insert, (key, words.indexed(text)))

    def hide(self, keys: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM documents WHERE id = ?", ((key,) for key in keys))

    def document(self, key: int) -> Document:
        row = self._db.execute("SELECT * FROM documents WHERE id = ?", (key,)).fetchone()
        return Document(*row[1:])

    def by_words(self, query: RecallQuery) -> list[tuple[int, float]]:
        """The newest matches, each with its BM25."""
        if not (expression := words.expression(well_formed(query.text))):
            return []
        # Listing what passes the filters first spares a look-up for each match that does not.
        listed = f"AND +words.rowid IN (SELECT id FROM documents WHERE {_WANTED})"
        narrowed = listed if query.session or query.tools else ""
        return self._db.execute(
            "SELECT id, -bm25(words) FROM words CROSS JOIN documents ON id = words.rowid"
            f" WHERE words MATCH :match {narrowed} ORDER BY words.rowid DESC LIMIT {RANKED}",
            _filters(query) | {"match": expression},
        ).fetchall()

    def gists(self, query: RecallQuery) -> Iterator[tuple[int, str]]:
        return self._db.execute(f"SELECT id, gist FROM documents WHERE {_WANTED}", _filters(query))

    def unembedded(self, query: RecallQuery) -> list[int]:
        """The keys of the documents that have no vector yet, newest first."""
        select = f"SELECT id FROM documents WHERE {_UNEMBEDDED} ORDER BY id DESC"
        return [key for (key,) in self._db.execute(select, _filters(query))]

    def gists_of(self, keys: list[int]) -> dict[int, str]:
        select = "SELECT id, gist FROM documents WHERE id IN (SELECT value FROM json_each(?))"
        return dict(self._db.execute(select, (json.dumps(keys),)))

    def add_vectors(self, vectors: Iterable[tuple[int, bytes]]) -> None:
        self._db.executemany("REPLACE INTO vectors VALUES (?, ?)", vectors)

    def vectors(self, query: RecallQuery) -> Iterator[dict[int, bytes]]:
        """The vectors of the documents that pass the query's filters, a page at a time."""
        select = f"SELECT id, vector FROM vectors JOIN documents USING (id) WHERE {_WANTED}"
        rows = self._db.execute(select, _filters(query))
        while page := rows.fetchmany(4096):
            yield dict(page)


def _filters(query: RecallQuery) -> dict[str, str]:
    tools = json.dumps([well_formed(tool) for tool in query.tools])
    return {"session": well_formed(query.session), "tools": tools}


def index_folder(project: Project) -> Path:
    return project.path / "cache" / "recall"


def erase_recall_index(project: Project) -> None:
    """Deletes the index. Call it once the blobs are gone: the next search indexes what is there."""
    folder = index_folder(project)
    if folder.is_dir():
        with Lock(folder).held():
            for file in folder.iterdir():
                file.unlink()
            sync_folder(folder)


def with_index(project: Project, work: Callable[[Opener], T]) -> T:
    """Runs `work` on the index, remaking a damaged one. If none can be written, it is in memory."""
    for _ in range(2):
        try:
            return work(partial(_opened, index_folder(project)))
        except _FAULTS:
            with suppress(OSError):
                erase_recall_index(project)
    with closing(RecallIndex(None)) as index:
        return work(lambda: nullcontext(index))


@contextmanager
def _opened(folder: Path) -> Iterator[RecallIndex]:
    make_folder(folder)
    with Lock(folder).held(), closing(RecallIndex(folder / "index-1.sqlite")) as index:
        yield index


def catch_up(opened: Opener, ledger: Ledger, deadline: float, progress: Progress) -> int:
    """Index new events, and return how many are left at the `deadline`."""
    goal = last.seq if (last := ledger.last()) else 0
    while True:
        with opened() as index:
            tip = index.tip()
        # One hash stands for the whole chain before it.
        held = ledger.last(through=tip[0])
        replaced = tip != ((held.seq, held.hash) if held else EMPTY)
        done = 0 if replaced else tip[0]
        events = list(islice(ledger.find(after=done, through=goal), BATCH))
        if not (events or replaced):
            return 0
        progress("Indexing", done, goal)
        with opened() as index:
            # Another process may have indexed these, or erased the index, meanwhile.
            if index.tip() != tip:
                continue
            if replaced:
                index.clear()
            _add(index, ledger, events)
            index.commit()
        if events and time.monotonic() > deadline:
            return goal - events[-1].seq


def _add(index: RecallIndex, ledger: Ledger, events: list[Event]) -> None:
    # A step's start stands for it only until its call is recorded.
    calls = (event for event in events if event.type == AgentToolCall.TYPE)
    closed = {call.started for call in calls if call.started}
    index.hide(closed)
    for event in events:
        if event.seq not in closed and (found := read_document(event, ledger.blobs)):
            index.add(event.seq, *found)
    if events:
        index.set_tip((events[-1].seq, events[-1].hash))


def embed(
    opened: Opener, embedder: "Embedder", query: RecallQuery, deadline: float, progress: Progress
) -> int:
    """Embed what `query` can find, newest first. Returns how many are left at the `deadline`."""
    with opened() as index:
        keys = index.unembedded(query)
    for done in range(0, len(keys), _EMBEDDED_AT_ONCE):
        if done and time.monotonic() > deadline:
            return len(keys) - done
        progress("Embedding", done, len(keys))
        # Read and written under one lock, so that no vector outlives an erased text.
        with opened() as index:
            gists = index.gists_of(keys[done : done + _EMBEDDED_AT_ONCE])
            index.add_vectors(zip(gists, embedder.embed(list(gists.values())), strict=True))
            index.commit()
    return 0
