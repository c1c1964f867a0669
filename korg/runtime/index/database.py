"""Stores the code index in SQLite, and brings it up to date with a tree.

The tables know contents and not paths, so a file that moves is not read again.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from korg.policy import Rules
from korg.runtime.index.blocks import CodeBlock, blocks_of, own_texts
from korg.runtime.loop import as_shown, language_of
from korg.similarity.measure import stems, terms, words
from korg.workspace.objects import EXECUTABLE, FILE, Store

if TYPE_CHECKING:
    from korg.similarity.embedding import Embedder

T = TypeVar("T")

# Raise the number when the tables, the blocks, their terms or the embedding model change.
FILE_NAME = "code-index-1.sqlite"

_SCHEMA = """
CREATE TABLE IF NOT EXISTS contents (
    id INTEGER PRIMARY KEY, blob TEXT, language TEXT, is_text INTEGER, UNIQUE (blob, language));
CREATE TABLE IF NOT EXISTS blocks (
    id INTEGER PRIMARY KEY, content INTEGER, name TEXT, first INTEGER, last INTEGER,
    gist TEXT, vector BLOB);
CREATE INDEX IF NOT EXISTS by_content ON blocks (content);
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(name, body, tokenize = 'ascii');
"""
# A block is embedded by its first words: its name, signature and description.
_GIST_WORDS = 48
_MOST_QUERY_TERMS = 64
MAX_BYTES = 500_000

# What is being done, how much of it is, and how much there is.
Progress = Callable[[str, int, int], None]

# An update that is interrupted keeps all but this many files or vectors.
_COMMIT_EVERY = 200


class Content(NamedTuple):
    blob: str
    language: str


class Update(NamedTuple):
    # The paths of each indexed content.
    paths: dict[Content, list[str]]
    read: int
    reused: int
    left_out: int


class IndexDatabase:
    """The index's tables. Hold its lock while it is open. Any call may raise `sqlite3.Error`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        connection.executescript(_SCHEMA)

    def update(self, store: Store, tree: str, rules: Rules, progress: Progress) -> Update:
        """Make the index hold only what `tree` has and `rules` let be read."""
        files = sorted(file for file in store.walk(tree) if file[1].mode in (FILE, EXECUTABLE))
        wanted = defaultdict(list)
        for path, entry in files:
            if not rules.against_reading(path):
                wanted[Content(entry.oid, language_of(path))].append(path)
        known = self._contents()
        for content in known.keys() - wanted.keys():
            self._remove(content)
        fresh = [content for content in wanted if content not in known]
        for content in self._committing(fresh, "reading files", progress):
            self._add(content, store.head(content.blob, MAX_BYTES + 1))
        paths = {content: wanted[content] for content, text in self._contents().items() if text}
        indexed = sum(map(len, paths.values()))
        reused = sum(len(names) for content, names in paths.items() if content in known)
        return Update(paths, indexed - reused, reused, len(files) - indexed)

    def embed(self, embedder: "Embedder", most: int | None, progress: Progress) -> None:
        """Give a vector to at most `most` blocks that have none, definitions first."""
        select = "SELECT id, gist FROM blocks WHERE vector IS NULL ORDER BY name = '', id"
        pending = self._db.execute(select).fetchall()[:most]
        for block, gist in self._committing(pending, "embedding blocks", progress):
            [vector] = embedder.embed([gist])
            self._db.execute("UPDATE blocks SET vector = ? WHERE id = ?", (vector, block))

    def _committing(self, items: list[T], doing: str, progress: Progress) -> Iterator[T]:
        """Each item in turn, with a commit after every so many and after the last."""
        for done, item in enumerate(items, 1):
            yield item
            progress(doing, done, len(items))
            if done % _COMMIT_EVERY == 0:
                self._db.commit()
        self._db.commit()

    def _contents(self) -> dict[Content, bool]:
        """Each content that has been read, and whether it was text fit to index."""
        rows = self._db.execute("SELECT blob, language, is_text FROM contents")
        return {Content(blob, language): bool(is_text) for blob, language, is_text in rows}

    def _add(self, content: Content, data: bytes) -> None:
        run, is_text = self._db.execute, len(data) <= MAX_BYTES and b"\0" not in data
        row = run("INSERT INTO contents VALUES (NULL, ?, ?, ?)", (*content, is_text))
        lines = lines_of(data) if is_text else []
        blocks = blocks_of(lines, content.language)
        for block, text in zip(blocks, own_texts(lines, blocks), strict=True):
            gist = " ".join(words(f"{block.name} {text}")[:_GIST_WORDS])
            fields = (row.lastrowid, *block, gist)
            added = run("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, NULL)", fields)
            found = (added.lastrowid, " ".join(stems(block.name)), " ".join(stems(text)))
            run("INSERT INTO terms (rowid, name, body) VALUES (?, ?, ?)", found)

    def _remove(self, content: Content) -> None:
        run = self._db.execute
        row = run("SELECT id FROM contents WHERE blob = ? AND language = ?", content).fetchone()
        run("DELETE FROM terms WHERE rowid IN (SELECT id FROM blocks WHERE content = ?)", row)
        run("DELETE FROM blocks WHERE content = ?", row)
        run("DELETE FROM contents WHERE id = ?", row)

    def blocks(self) -> dict[int, tuple[Content, CodeBlock]]:
        rows = self._db.execute(
            "SELECT blocks.id, blob, language, name, first, last "
            "FROM blocks JOIN contents ON contents.id = content ORDER BY blocks.id"
        )
        return {row[0]: (Content(*row[1:3]), CodeBlock(*row[3:])) for row in rows}

    def matches(self, query: str) -> dict[int, float]:
        """BM25 scores. Only letters and digits of `query` reach FTS5, and those in quotes."""
        wanted = list(dict.fromkeys(terms(query) or stems(query)))[:_MOST_QUERY_TERMS]
        if not wanted:
            return {}
        expression = " OR ".join(f'"{term}"' for term in wanted)
        select = "SELECT rowid, -bm25(terms, 5.0, 1.0) FROM terms WHERE terms MATCH ?"
        return dict(self._db.execute(select, (expression,)))

    def vectors(self) -> dict[int, bytes]:
        return dict(self._db.execute("SELECT id, vector FROM blocks WHERE vector IS NOT NULL"))


def lines_of(data: bytes) -> list[str]:
    return as_shown(data.decode(errors="replace")).split("\n")
