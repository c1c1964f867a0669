"""The index's tables. They know contents, not paths, so a file that moves is not read again."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from korg.runtime.index.blocks import CodeBlock
from korg.similarity.lexical import stems, terms, words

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


class Content(NamedTuple):
    blob: str
    language: str


class Database:
    """Hold the index's lock while it is open. Any call may raise `sqlite3.Error`."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        try:
            self._db.executescript(_SCHEMA)
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def commit(self) -> None:
        self._db.commit()

    def contents(self) -> dict[Content, bool]:
        """Each content that has been read, and whether it was text fit to index."""
        rows = self._db.execute("SELECT blob, language, is_text FROM contents")
        return {Content(blob, language): bool(is_text) for blob, language, is_text in rows}

    def add(self, content: Content, blocks: Iterable[tuple[CodeBlock, str]] | None) -> None:
        run = self._db.execute
        row = run("INSERT INTO contents VALUES (NULL, ?, ?, ?)", (*content, blocks is not None))
        for block, text in blocks or ():
            gist = " ".join(words(f"{block.name} {text}")[:_GIST_WORDS])
            fields = (row.lastrowid, *block, gist)
            added = run("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, NULL)", fields)
            found = (added.lastrowid, " ".join(stems(block.name)), " ".join(stems(text)))
            run("INSERT INTO terms (rowid, name, body) VALUES (?, ?, ?)", found)

    def remove(self, content: Content) -> None:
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

    def gists_without_vector(self) -> list[tuple[int, str]]:
        """Definitions first."""
        select = "SELECT id, gist FROM blocks WHERE vector IS NULL ORDER BY name = '', id"
        return self._db.execute(select).fetchall()

    def set_vector(self, block: int, vector: bytes) -> None:
        self._db.execute("UPDATE blocks SET vector = ? WHERE id = ?", (vector, block))

    def vectors(self) -> dict[int, bytes]:
        return dict(self._db.execute("SELECT id, vector FROM blocks WHERE vector IS NOT NULL"))
