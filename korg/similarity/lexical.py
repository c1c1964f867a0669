"""Likeness by shared words. It needs no model."""

import math
import re

LEXICAL = "lexical"

# Chinese and Japanese put no spaces between words, so each pair of characters stands for one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z{_UNSPACED}]+)")
_ENDING = re.compile(r"(?<=...)(?:ations?|ing|ies|ers?|ed|es|(?<!s)s|e|y)$")
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a all also an and any are as at be but by can do does each for from has have if in into
        is it its no not of on only or should so than that the their them then there this to up
        was we when which will with
        fix fixes make please test tests failing failed fails fail pass passes passing
        assert class const def else fn func function import let mut new none null pub public
        return self var go js py rb rs ts src lib""",
    )
)


def words(text: str) -> list[str]:
    """The words of prose or code, in lower case: `parseHTTPDate` has three."""
    return [(pair or word).lower() for pair, word in _WORD.findall(text)]


def terms(text: str) -> list[str]:
    """The words that say what `text` is about, without their English endings."""
    return [_ENDING.sub("", word) for word in words(text) if len(word) > 1 and word not in _FILLER]


def overlap(one: str, other: str) -> float:
    """The cosine of the two sets of terms, from 0 to 1."""
    ones, others = set(terms(one)), set(terms(other))
    return len(ones & others) / math.sqrt(len(ones) * len(others) or 1)
