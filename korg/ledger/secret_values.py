"""Finds known secret values in text, however they are spelled, and also where they are cut off."""

import base64
import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any
from urllib.parse import quote, quote_plus

from korg.ledger.substrings import Match, text_finder

# A long value is found by pieces of this length, and the match then grows as far as it agrees.
_PIECE = 12
_LONG = 20
# Keys and tokens of one kind begin alike, so a shorter part does not prove where a text is from.
_PROOF = 48


def looks_random(text: str) -> bool:
    """Whether `text` has both letters and digits, as words and numbers do not."""
    return any(map(str.isdigit, text)) and any(map(str.isalpha, text))


class SecretValues:
    def __init__(self, sources: Mapping[str, str]) -> None:
        """`sources` has each value with the path of the file that it is from."""
        self.sources = sources

    def __reduce__(self) -> tuple[Any, ...]:
        return SecretValues, (self.sources,)

    @cached_property
    def unmistakable(self) -> "SecretValues":
        """Those that no file, tool or field would be named by chance."""
        sure = (v for v in self.sources if len(v) >= (_PIECE if looks_random(v) else 2 * _LONG))
        sources = {value: self.sources[value] for value in sure}
        return self if len(sources) == len(self.sources) else SecretValues(sources)

    def spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, end and kind of each value in `text`, and of each telling part of one."""
        # `base64` and terminals break long lines anywhere.
        joined, breaks = text.replace("\n", "") if self.sources else "", None
        for start, end, spelling, _ in self._matches(joined):
            if end - start >= min(len(spelling), _LONG) or looks_random(joined[start:end]):
                breaks = breaks or list(accumulate(map(len, text.split("\n"))))
                yield start + bisect_right(breaks, start), end + bisect_left(breaks, end), "secret"

    def source_in(self, data: bytes) -> str | None:
        """The path of a file of which `data` holds a value."""
        text = _searchable(data) if self.sources else ""
        for start, end, spelling, source in self._matches(text):
            if end - start >= min(len(spelling), _PROOF):
                return source
        return None

    def may_be_in(self, data: bytes) -> bool:
        return bool(self.sources) and any(self._matches(_searchable(data)))

    def _matches(self, text: str) -> Iterator[tuple[int, int, str, str]]:
        if not self.sources:
            return
        find, places = self._finder
        # This keeps every character in its place, and the finder refuses a lone surrogate.
        text = text if text.isascii() else text.encode(errors="replace").decode()
        reached: dict[tuple[str, int], int] = {}
        for index, start, end in find(text):
            for spelling, at, source in places[index]:
                origin = start - at
                if end > reached.get((spelling, origin), 0):
                    before = text[max(origin, 0) : start][::-1], spelling[:at][::-1]
                    after = text[start : origin + len(spelling)], spelling[at:]
                    last = reached[spelling, origin] = start + _alike(*after)
                    yield start - _alike(*before), last, spelling, source

    @cached_property
    def _finder(self) -> tuple[Callable[[str], list[Match]], list[list[tuple[str, int, str]]]]:
        places: dict[str, list[tuple[str, int, str]]] = {}
        for value, source in self.sources.items():
            for spelling in _spellings(value):
                for at, piece in _pieces(spelling):
                    places.setdefault(piece, []).append((spelling, at, source))
        return text_finder(list(places)), list(places.values())


NO_VALUES = SecretValues({})


def _alike(one: str, other: str) -> int:
    """How many characters two texts begin with alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _searchable(data: bytes) -> str:
    """The text of a file or of JSON, followed by the same without its line breaks."""
    text = data.decode(errors="replace")
    joined = text.replace("\\n", "").replace("\n", "")
    return text if len(joined) == len(text) else f"{text} {joined}"


def json_spellings(text: str) -> set[str]:
    """The text as it is, inside a JSON string, and inside JSON that is itself in a string."""
    found = {text}
    if not (text.isascii() and text.isprintable()) or '"' in text or "\\" in text:
        for _ in range(3):
            found |= {json.dumps(t, ensure_ascii=a)[1:-1] for t in found for a in (False, True)}
    return found


def _spellings(value: str) -> set[str]:
    data = value.encode()
    found = {value, quote(data), quote(data, safe=""), quote_plus(data), quote(data, "!*'()")}
    found |= {value.replace("'", quoted) for quoted in ("'\\''", "'\"'\"'")}
    found.add(value.replace("/", "\\/"))
    # In base64 a value has three forms, by its place. Its neighbours decide the outer characters.
    for shift in range(3):
        first, last = -(-shift * 4 // 3), (shift + len(data)) * 4 // 3
        encoded = base64.b64encode(bytes(shift) + data).decode()[first:last]
        found |= {encoded, encoded.replace("+", "-").replace("/", "_")}
    return {each for spelling in found for each in json_spellings(spelling)}


def _pieces(spelling: str) -> list[tuple[int, str]]:
    """What to search for, with its offset. Parts of a sentence or a URL are not secret."""
    if len(spelling) <= _PIECE or " " in spelling or "://" in spelling or "%3A" in spelling:
        return [(0, spelling)]
    starts = {*range(0, len(spelling) - _PIECE, _PIECE), len(spelling) - _PIECE}
    pieces = [(at, spelling[at : at + _PIECE]) for at in starts]
    return [each for each in pieces if len(set(each[1])) > 3] or [(0, spelling)]
