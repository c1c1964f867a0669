"""Searches the code index, and writes the hits as text for a persona's prompt."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from korg.durable import Lock, make_folder
from korg.errors import KorgError
from korg.history.project import Project
from korg.policy import Rules
from korg.runtime.index.blocks import CodeBlock, blocks_of
from korg.runtime.index.database import (
    FILE_NAME,
    MAX_BYTES,
    IndexDatabase,
    Progress,
    Update,
    lines_of,
)
from korg.runtime.loop import language_of
from korg.settings import Settings
from korg.similarity.measure import SimilarityMeasure, best_measure, overlap, words
from korg.text import count, one_line
from korg.workspace.objects import EXECUTABLE, FILE, Store

# Every block has some cosine with a query. One below this is no hit.
_LEAST_COSINE = 0.25
_MOST_QUERY_WORDS = 1000
MAX_CODE = 5000
MAX_MAP = 4000
MAX_SHORT_MAP = 2500
# No run waits for the index of a project with more files than this, unless its mode asks for it.
_MOST_MAPPED = 5000
# Of such a project, the map reads only this many files.
_MOST_SAMPLED = 150

_BLOCKS = 5
_MAX_BLOCK = 1500
_MAX_LINE = 300
# A campaign does not wait for all the vectors of a large project. `korg index` makes the rest.
_MOST_EMBEDDED = 2000


class CodeHit(NamedTuple):
    path: str
    blob: str
    block: CodeBlock

    def overlaps(self, other: "CodeHit") -> bool:
        a, b = self.block, other.block
        return self.blob == other.blob and a.first <= b.last and b.first <= a.last


class IndexSearch(NamedTuple):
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
    measure: SimilarityMeasure | None = None,
) -> IndexSearch:
    """Update the index and search it, so that no hit is stale or against the policy.

    `most_embedded` bounds the new vectors. A block without one is still found by its words.
    """
    folder, rules = project.path / "cache" / "code-index", Rules(settings.policy, project.root)
    chosen = measure or best_measure(settings.semantic.model_dir)

    def attempt(rebuilt: bool) -> IndexSearch:
        with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
            database = IndexDatabase(connection)
            updated = database.update(project.store, tree, rules, progress)
            if chosen.embedder:
                database.embed(chosen.embedder, most_embedded, progress)
            return _findings(database, updated, chosen, query, rebuilt)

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
    database: IndexDatabase, updated: Update, measure: SimilarityMeasure, query: str, rebuilt: bool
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


def _scores(database: IndexDatabase, measure: SimilarityMeasure, query: str) -> dict[int, float]:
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


def relevant_code(project: Project, tree: str, task: str, settings: Settings) -> str:
    """The blocks that best match `task`, or "" if none does."""
    shown: list[CodeHit] = []
    text = ""
    for hit in search_index(project, tree, task, settings, most_embedded=_MOST_EMBEDDED).hits:
        if any(hit.overlaps(other) for other in shown):
            continue
        excerpt = _excerpt(project, hit)
        if len(shown) == _BLOCKS or len(text) + len(excerpt) > MAX_CODE:
            break
        shown.append(hit)
        text += excerpt
    return text.rstrip()


def repository_map(project: Project, tree: str, task: str, settings: Settings) -> str:
    """Files and their definitions by folder. What bears on `task` comes first and is cut last."""
    findings = search_index(project, tree, task, settings, most_embedded=_MOST_EMBEDDED)
    return _map_of(findings, MAX_MAP)


def short_map(project: Project, tree: str, task: str, settings: Settings) -> str:
    """A shorter `repository_map`, for which no embedding model is loaded."""
    if len(project.store.paths(tree)) > _MOST_MAPPED:
        return _map_by_paths(project.store, tree, task, Rules(settings.policy, project.root))
    findings = search_index(project, tree, task, settings, measure=SimilarityMeasure())
    return _map_of(findings, MAX_SHORT_MAP)


def _map_by_paths(store: Store, tree: str, task: str, rules: Rules) -> str:
    """A map without the index: the source files whose paths match `task`, then the shallowest."""
    files = {
        path: entry.oid
        for path, entry in store.walk(tree)
        if entry.mode in (FILE, EXECUTABLE) and language_of(path)
    }
    ranked = sorted(files, key=lambda path: (-overlap(path, task), path.count("/"), path))
    readable = (path for path in ranked if not rules.against_reading(path))
    outline = {}
    for path in islice(readable, _MOST_SAMPLED):
        lines = lines_of(store.head(files[path], MAX_BYTES))
        outline[path] = [block for block in blocks_of(lines, language_of(path)) if block.name]
    return _map(outline, MAX_SHORT_MAP, len(files))


def _map_of(findings: IndexSearch, room: int) -> str:
    outline = findings.outline
    others = sorted(outline, key=lambda path: (not outline[path], path.count("/"), path))
    places = {(hit.path, hit.block): place for place, hit in enumerate(findings.hits)}
    ordered = {
        path: sorted(outline[path], key=lambda block: places.get((path, block), len(places)))
        for path in dict.fromkeys([*(hit.path for hit in findings.hits), *others])
    }
    return _map(ordered, room, len(ordered))


def _map(outline: dict[str, list[CodeBlock]], room: int, total: int) -> str:
    """As much of `outline` as fits, in its order, and a count of the rest of the `total` files."""
    folders: dict[str, list[str]] = {}
    for path, blocks in outline.items():
        folder, _, name = path.rpartition("/")
        heading = one_line(f"{folder or '.'}/")
        names = ", ".join(block.name for block in blocks)
        line = one_line(f"  {name}: {names}" if names else f"  {name}", _MAX_LINE)
        room -= len(line) + 1 + (0 if heading in folders else len(heading) + 1)
        if room < 0:
            break
        folders.setdefault(heading, [heading]).append(line)
        total -= 1
    rest = [f"[and {count(total, 'more file')}]"] if total else []
    return "\n".join([*(line for lines in folders.values() for line in lines), *rest])


def _excerpt(project: Project, hit: CodeHit) -> str:
    name, first, last = hit.block
    code = "\n".join(lines_of(project.store.read_blob(hit.blob))[first - 1 : last])
    if len(code) > _MAX_BLOCK:
        code = f"{code[:_MAX_BLOCK]}\n[the rest is left out]"
    heading = one_line(f"{hit.path}:{first}-{last} {name}".rstrip(), _MAX_LINE)
    return f"{heading}\n{code}\n\n"
