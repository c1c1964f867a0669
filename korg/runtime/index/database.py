"""Stores the code index in SQLite, and brings it up to date with a tree.

The tables know contents and not paths, so a file that moves is not read again.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from korg.policy import Rules
from korg.runtime.index.blocks import CodeBlock, blocks_of, own_texts
from korg.runtime.loop import as_shown, language_of
from korg.similarity.lexical import stems, terms, words
from korg.workspace.objects import EXECUTABLE, FILE, Store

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
if TYPE_CHECKING:
    from korg.similarity.embedding import Embedder

MAX_BYTES = 500_000

# What is being done, how much of it is, and how much there is.
Progress = Callable[[str, int, int], None]

# An update that is interrupted keeps all but this many files or vectors.
_COMMIT_EVERY = 200


class Content(NamedTuple):
    blob: str
    language: str


class IndexDatabase:
    """The index's tables. Hold its lock while it is open. Any call may raise `sqlite3.Error`."""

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
        """The id and first words of each block that has no vector, definitions first."""
        select = "SELECT id, gist FROM blocks WHERE vector IS NULL ORDER BY name = '', id"
        return self._db.execute(select).fetchall()

    def set_vector(self, block: int, vector: bytes) -> None:
        self._db.execute("UPDATE blocks SET vector = ? WHERE id = ?", (vector, block))

    def vectors(self) -> dict[int, bytes]:
        return dict(self._db.execute("SELECT id, vector FROM blocks WHERE vector IS NOT NULL"))


@dataclass(frozen=True)
class Update:
    # The paths of each indexed content.
    paths: dict[Content, list[str]]
    read: int
    reused: int
    left_out: int


def lines_of(data: bytes) -> list[str]:
    return as_shown(data.decode(errors="replace")).split("\n")


def update_index(
    database: IndexDatabase, store: Store, tree: str, rules: Rules, progress: Progress
) -> Update:
    """Make the index hold only what `tree` has and `rules` let be read."""
    files = sorted(file for file in store.walk(tree) if file[1].mode in (FILE, EXECUTABLE))
    wanted = defaultdict(list)
    for path, entry in files:
        if not rules.against_reading(path):
            wanted[Content(entry.oid, language_of(path))].append(path)
    known = database.contents()
    for content in known.keys() - wanted.keys():
        database.remove(content)
    fresh = [content for content in wanted if content not in known]
    for done, content in enumerate(fresh, 1):
        database.add(content, _blocks(store.read_blob(content.blob), content.language))
        progress("reading files", done, len(fresh))
        if done % _COMMIT_EVERY == 0:
            database.commit()
    database.commit()
    paths = {content: wanted[content] for content, text in database.contents().items() if text}
    indexed = sum(map(len, paths.values()))
    reused = sum(len(names) for content, names in paths.items() if content in known)
    return Update(paths, indexed - reused, reused, len(files) - indexed)


def embed(
    database: IndexDatabase, embedder: "Embedder", most: int | None, progress: Progress
) -> None:
    pending = database.gists_without_vector()[:most]
    for done, (block, gist) in enumerate(pending, 1):
        database.set_vector(block, embedder.embed([gist])[0])
        progress("embedding blocks", done, len(pending))
        if done % _COMMIT_EVERY == 0:
            database.commit()
    database.commit()


def _blocks(data: bytes, language: str) -> list[tuple[CodeBlock, str]] | None:
    if len(data) > MAX_BYTES or b"\0" in data:
        return None
    lines = lines_of(data)
    blocks = blocks_of(lines, language)
    return list(zip(blocks, own_texts(lines, blocks), strict=True))
