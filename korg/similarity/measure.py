"""Compares texts by their meaning if a model can be loaded, or else by their words."""

import math
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from korg.home import korg_home
from korg.text import one_line

# Chinese and Japanese put no spaces between words, so each pair of characters stands for one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"(?=([{_UNSPACED}]{{2}}))|([A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z{_UNSPACED}]+|\d{{3,}})"
)
_ENDING = re.compile(r"(?<=...)(?:ations?|ing|ies|ers?|ed|es|(?<!s)s|e|y)$")
# Words that any task, any failure or any source file might hold.
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """all also an and any are as at be but by can do does each for from get has have if in into
        is it its me my no not of on only or our should so than that the their them then there this
        to up was we when which will with
        broken bug bugs build check ci code fail failed failing fails failure failures file files
        fix fixes green make pass passes passing please repair suite test tests work
        assert assertion equal error expected got left panicked received right thread want
        class const def else err false fn func function import int let mut new nil none null pub
        public return self str string true var go java js lib py rb rs src ts""",
    )
)
LEXICAL = "lexical"
_loading = threading.Lock()


def words(text: str) -> list[str]:
    """The words of prose or code, in lower case: `parseHTTPDate` has three."""
    return [(pair or word).lower() for pair, word in _WORD.findall(text)]


def stems(text: str) -> list[str]:
    """The words without their English endings."""
    return [_ENDING.sub("", word) for word in words(text)]


def terms(text: str) -> list[str]:
    """The stems that say what `text` is about."""
    return [_ENDING.sub("", word) for word in words(text) if len(word) > 1 and word not in _FILLER]


def overlap(one: str, other: str) -> float:
    """The cosine of the two sets of terms, from 0 to 1."""
    ones, others = _term_set(one), _term_set(other)
    return len(ones & others) / math.sqrt(len(ones) * len(others) or 1)


# One query is held against many texts.
@lru_cache(maxsize=8)
def _term_set(text: str) -> frozenset[str]:
    return frozenset(terms(text))


if TYPE_CHECKING:
    from korg.similarity.embedding import Embedder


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
        why = one_line(str(error), 300)
        return SimilarityMeasure(reason=f"The embedding model cannot be loaded: {why}")
