"""Chooses how to compare texts: by meaning if a model can be loaded, or else by their words."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from korg.home import korg_home
from korg.similarity.lexical import overlap, words
from korg.text import one_line

if TYPE_CHECKING:
    from korg.similarity.embedding import Embedder

LEXICAL = "lexical"

_loading = threading.Lock()


@dataclass(frozen=True)
class SimilarityMeasure:
    name: str = LEXICAL
    embedder: "Embedder | None" = None
    # Why the measure is lexical although the `semantic` extra is installed.
    reason: str | None = None

    def closest(self, texts: Sequence[str], others: Sequence[str]) -> list[float]:
        """For each of `texts`, its cosine with the most alike of `others`."""
        if self.embedder is None:
            return [max(overlap(text, other) for other in others) for text in texts]
        # Without its punctuation, code is compared by what it names and not by its language.
        vectors = self.embedder.embed([" ".join(words(text)) for text in (*texts, *others)])
        mine, theirs = vectors[: len(texts)], vectors[len(texts) :]
        return [max(self.embedder.cosines(vector, theirs)) for vector in mine]


def best_measure(model_dir: str | None) -> SimilarityMeasure:
    """The best measure there is. The model loads once. Without `model_dir` it is downloaded."""
    with _loading:
        return _load(model_dir)


@cache
def _load(model_dir: str | None) -> SimilarityMeasure:
    if find_spec("fastembed") is None:
        return SimilarityMeasure()
    try:
        from korg.similarity.embedding import MODEL, Embedder, fetch_model

        if model_dir:
            return SimilarityMeasure(MODEL, Embedder(Path(model_dir).expanduser()))
        return SimilarityMeasure(MODEL, Embedder(fetch_model(korg_home() / "models" / MODEL)))
    # onnxruntime and tokenizers raise errors that have no narrower base.
    except Exception as error:
        return SimilarityMeasure(
            reason=f"The embedding model cannot be loaded: {one_line(str(error), 300)}"
        )
