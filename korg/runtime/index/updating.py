"""Bringing the index up to date with a tree."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from korg.policy import Rules
from korg.runtime.index.blocks import CodeBlock, blocks_of, own_texts
from korg.runtime.index.database import Content, Database
from korg.runtime.loop.folder import as_shown
from korg.runtime.loop.source import language_of
from korg.workspace.objects.formats import EXECUTABLE, FILE
from korg.workspace.objects.store import Store

if TYPE_CHECKING:
    from korg.similarity.embedding import Embedder

MAX_BYTES = 500_000

# What is being done, how much of it is, and how much there is.
Progress = Callable[[str, int, int], None]

# An update that is interrupted keeps all but this many files or vectors.
_COMMIT_EVERY = 200


@dataclass(frozen=True)
class Update:
    # The paths of each indexed content.
    paths: dict[Content, list[str]]
    read: int
    reused: int
    left_out: int


def lines_of(data: bytes) -> list[str]:
    return as_shown(data.decode(errors="replace")).split("\n")


def update(database: Database, store: Store, tree: str, rules: Rules, progress: Progress) -> Update:
    """Afterwards the index holds only what `tree` has and `rules` let be read."""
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


def embed(database: Database, embedder: "Embedder", most: int | None, progress: Progress) -> None:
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
