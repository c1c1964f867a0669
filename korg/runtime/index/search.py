"""Consulting the index. It is updated first, so no answer is stale or against today's policy."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from korg.durable import Lock, make_folder
from korg.errors import KorgError
from korg.history.project.projects import Project
from korg.policy import Rules
from korg.runtime.index.blocks import CodeBlock
from korg.runtime.index.database import FILE_NAME, Database
from korg.runtime.index.updating import Progress, Update, embed, update
from korg.settings import Settings
from korg.similarity.lexical import overlap, words
from korg.similarity.measure import SimilarityMeasure, best_measure

# Every block has some cosine with a query. One below this is no hit.
_LEAST_COSINE = 0.25
_MOST_QUERY_WORDS = 1000


class CodeHit(NamedTuple):
    path: str
    blob: str
    block: CodeBlock


@dataclass(frozen=True)
class IndexSearch:
    update: Update
    measure: SimilarityMeasure
    # The definitions in each indexed file.
    outline: dict[str, list[CodeBlock]]
    # The best first.
    hits: list[CodeHit]
    rebuilt: bool


def search_index(
    project: Project,
    tree: str,
    query: str,
    settings: Settings,
    progress: Progress = lambda *_: None,
    most_embedded: int | None = None,
) -> IndexSearch:
    """`most_embedded` bounds the new vectors. A block without one is still found by its words."""
    folder, rules = project.path / "cache" / "code-index", Rules(settings.policy, project.root)
    measure = best_measure(settings.semantic.model_dir)

    def attempt(rebuilt: bool) -> IndexSearch:
        with closing(Database(folder / FILE_NAME)) as database:
            updated = update(database, project.store, tree, rules, progress)
            if measure.embedder:
                embed(database, measure.embedder, most_embedded, progress)
            return _findings(database, updated, measure, query, rebuilt)

    make_folder(folder)
    with Lock(folder).held():
        try:
            return attempt(rebuilt=False)
        # Damage that SQLite does not notice shows as rows of the wrong shape.
        except (sqlite3.Error, LookupError, TypeError, ValueError):
            for file in folder.iterdir():
                file.unlink()
        try:
            return attempt(rebuilt=True)
        except sqlite3.Error as error:
            raise KorgError(
                f"Cannot write the code index in {folder}: {error}.",
                "Check the free space and the permissions there.",
            ) from error


def _findings(
    database: Database, updated: Update, measure: SimilarityMeasure, query: str, rebuilt: bool
) -> IndexSearch:
    query = " ".join(words(query)[:_MOST_QUERY_WORDS])
    scores = _scores(database, measure, query)
    outline: dict[str, list[CodeBlock]] = {p: [] for paths in updated.paths.values() for p in paths}
    named = {path: overlap(path, query) for path in outline}
    ranked = []
    for row, (content, block) in database.blocks().items():
        for path in updated.paths[content]:
            if block.name:
                outline[path].append(block)
            if score := scores.get(row, 0) + named[path] / 2:
                ranked.append((-score, CodeHit(path, content.blob, block)))
    return IndexSearch(updated, measure, outline, [hit for _, hit in sorted(ranked)], rebuilt)


def _scores(database: Database, measure: SimilarityMeasure, query: str) -> dict[int, float]:
    """A block's BM25 as a share of the best one, plus twice its cosine: a good one is 0.5."""
    matches = database.matches(query)
    best = max(matches.values(), default=1)
    scores = defaultdict(float, {row: score / best for row, score in matches.items()})
    if measure.embedder and query:
        vectors, [wanted] = database.vectors(), measure.embedder.embed([query])
        cosines = measure.embedder.cosines(wanted, list(vectors.values()))
        for row, cosine in zip(vectors, cosines, strict=True):
            if cosine >= _LEAST_COSINE:
                scores[row] += 2 * cosine
    return scores
