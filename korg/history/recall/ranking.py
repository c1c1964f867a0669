"""One search, over any number of indexes: how it matches, and how matches become scores."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from heapq import nlargest
from typing import NamedTuple

from korg.errors import KorgError
from korg.history.recall.cache import Opener
from korg.history.recall.documents import Document
from korg.history.recall.index import RANKED, Index
from korg.history.recall.query import Answer, Hit, Progress, Query
from korg.history.recall.updating import embed
from korg.similarity.measure import Measure, best_measure
from korg.text import count, well_formed

AUTO_EMBEDDING_SECS = 3


class Match(NamedTuple):
    # Its score is not known until every index has been searched.
    hit: Hit
    bm25: float
    # A cosine, or the score of a substring match.
    likeness: float


class Search:
    def __init__(
        self,
        query: Query,
        model_dir: str | None,
        patience: float = math.inf,
        progress: Progress = lambda *_: None,
    ) -> None:
        """After `patience` seconds of indexing, it answers from what it has and says so."""
        self.query, self.progress = query, progress
        measure = best_measure(model_dir) if query.mode in ("auto", "semantic") else Measure()
        self.embedder = measure.embedder
        if query.mode == "semantic" and not self.embedder:
            raise KorgError(
                measure.reason or "Searching by meaning needs the `semantic` extra.",
                "In korg's clone, run `pip install '.[semantic]'`, or choose another mode.",
            )
        self.notes = [measure.reason] if measure.reason else []
        self.deadline = time.monotonic() + patience
        self._embedding_secs = AUTO_EMBEDDING_SECS if query.mode == "auto" else math.inf
        self._by_words = query.mode in ("auto", "words")

    def matches(self, opened: Opener, place: str) -> list[tuple[Document, float, float]]:
        """The best documents of one index, each with its BM25 and likeness."""
        self._embed(opened, place)
        with opened() as index:
            ranks = dict(index.by_words(self.query)) if self._by_words else {}
            likeness = self._likeness(index)
            best = max(ranks.values(), default=0)
            keys = nlargest(
                self.query.limit,
                ranks.keys() | likeness.keys(),
                key=lambda key: (self._score(ranks.get(key, 0), best, likeness.get(key, 0)), key),
            )
            found = [(index.document(k), ranks.get(k, 0), likeness.get(k, 0)) for k in keys]
        if len(ranks) == RANKED:
            self.notes.append(f"Only the newest {RANKED:,} matches in {place} were ranked.")
        return found

    def answer(self, matches: Iterable[Match]) -> Answer:
        matches = list(matches)
        best = max((match.bm25 for match in matches), default=0)
        hits = [
            replace(hit, score=self._score(bm25, best, likeness)) for hit, bm25, likeness in matches
        ]
        hits.sort(key=lambda hit: -hit.score)
        mode: str = self.query.mode
        if mode == "auto":
            mode = "words+semantic" if self.embedder else "words"
        return Answer(mode, hits[: self.query.limit], list(dict.fromkeys(self.notes)))

    def _embed(self, opened: Opener, place: str) -> None:
        if self.embedder:
            began = time.monotonic()
            deadline = min(self.deadline, began + self._embedding_secs)
            if left := embed(opened, self.embedder, self.query, deadline, self.progress):
                self.notes.append(
                    f"{count(left, 'older event')} in {place} cannot be found by meaning yet. "
                    "Each search adds more."
                )
            self._embedding_secs -= time.monotonic() - began

    def _likeness(self, index: Index) -> dict[int, float]:
        text = well_formed(self.query.text)
        if self.query.mode == "substring":
            wanted = text.lower().split()
            return {
                key: 1 - min(0.5, len(gist) / 2000)
                for key, gist in index.gists(self.query)
                if all(map(gist.lower().__contains__, wanted))
            }
        if not self.embedder:
            return {}
        [vector] = self.embedder.embed([text])
        return {
            key: cosine
            for page in index.vectors(self.query)
            for key, cosine in zip(
                page, self.embedder.cosines(vector, list(page.values())), strict=True
            )
            if cosine >= self.query.least_cosine
        }

    def _score(self, bm25: float, best: float, likeness: float) -> float:
        if not self._by_words:
            return likeness
        share = bm25 / best if bm25 else 0
        if not self.embedder:
            return share
        # An event that has the words comes before any that is only alike.
        return 0.5 + (share + likeness) / 4 if bm25 else likeness / 2
