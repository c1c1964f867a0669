"""How text is cut into words, the same way for the index, a query and a snippet."""

import re
from unicodedata import normalize

from korg.text import one_line, printable

SNIPPET_CHARS = 200

# Thai, Chinese, Japanese and Korean do not set every word apart. Each character is indexed as a
# word, and a query looks for them in a row.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_RUN = re.compile(f"[{_UNSPACED}]+")
_HUMP = re.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_TERM = re.compile(f'"[^"]*"|[{_UNSPACED}]+|[^\\s"{_UNSPACED}]+')
_WORD = re.compile(r"[^\W_]+")
_HASH = re.compile("[0-9a-f]{7,}")
_LEAD = 40


def indexed(text: str) -> str:
    """The text to index. A line with `parseDate` is there twice: as it is, and in its parts."""
    text = _spaced(normalize("NFKC", text))
    humped = [line for line in text.split("\n") if not line.islower() and _HUMP.search(line)]
    return "\n".join([text, *(_HUMP.sub(" ", line) for line in humped)])


def expression(query: str) -> str:
    """An FTS5 query for every term. No character of `query` acts as an operator."""
    return " AND ".join(map(_either_spelling, _terms(query)))


def snippet(text: str, query: str) -> str:
    """One line from around the place where most of the query's terms are near each other."""
    text = printable(" ".join(text.split()))
    patterns = [_pattern(term) for term in _terms(query)]
    starts = [found.start() for pattern in patterns if (found := pattern.search(text))]

    def near(start: int) -> int:
        return sum(bool(each.search(text, start, start + SNIPPET_CHARS)) for each in patterns)

    best = max(sorted(starts), key=near, default=0)
    start = max(0, min(best - _LEAD, len(text) - SNIPPET_CHARS + 1))
    return one_line("…" * bool(start) + text[start : start + SNIPPET_CHARS + 1], SNIPPET_CHARS)


def _spaced(text: str) -> str:
    return text if text.isascii() else _RUN.sub(lambda run: f" {' '.join(run[0])} ", text)


def _terms(query: str) -> list[str]:
    terms = (term.strip('"') for term in _TERM.findall(normalize("NFKC", query).replace("\0", " ")))
    return list(dict.fromkeys(filter(_WORD.search, terms)))


def _either_spelling(term: str) -> str:
    if _HASH.fullmatch(term):
        return f'"{term}"*'
    spellings = dict.fromkeys([_spaced(term), _spaced(_HUMP.sub(" ", term))])
    return "(" + " OR ".join(f'"{spelling}"' for spelling in spellings) + ")"


def _pattern(term: str) -> re.Pattern[str]:
    parts = _WORD.findall(_HUMP.sub(" ", term))
    # The index also matches a word with another ending.
    parts[-1] = re.sub("(?<=...)(ing|ed|es|s)$", "", parts[-1])
    return re.compile(r"[\W_]{0,9}".join(parts), re.IGNORECASE)
