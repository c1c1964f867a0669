"""Likeness by shared words. It needs no model."""

import math
import re
from functools import lru_cache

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
