"""The texts by which a private file is recognised elsewhere: its lines, and its telling values."""

import base64
import json
import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import filterfalse, pairwise

_SHORTEST_SECRET = 6
_SHORTEST_LINE = 8
# Longer texts are known by their pieces, so that one that was cut off is still found.
_PIECE = 48
# The bytes of one line that the `base64` program prints.
_ENCODED_LINE = 57
_UTF16 = b"\xff\xfe", b"\xfe\xff"

_TEXT_IN_BINARY = re.compile(rb"[ -~]{12,}")
_SETTING = re.compile(
    rb"""(?<![\w.-])([\w.-]{1,100})["']?[ \t]*[=:][ \t]*("[^"]*"|'[^']*'|[^#]*(?:(?<=\S)#[^#]*)*)"""
)
_SECRET_NAME = re.compile(
    rb"(?i)(?:key|secret|token|pass(?:w(?:or)?d|phrase)?|pwd|credentials?|salt|auth|dsn)\d*$"
)
_URL_PASSWORD = re.compile(rb"://[^/:@\s]*:([^/@\s]{6,})@")
# Not a word, a number, a short path or a host: `development` and `localhost:3000` tell nothing.
_TELLING = re.compile(rb"(?=.*[A-Za-z])(?=.*\d)[^/:]{8,}|[^/:]{16,}|.{40,}")
# What any command line or README has: a switch, a port, a local address, no value, or a heading.
_COMMONPLACE = re.compile(
    rb"""(?x)(?:export\ +)?(?:
        \w+\ *=\ *["']?(?i:|[01]|true|false|yes|no|on|off|dev|development|production|test|local
            |debug|info|warn|warning|error
            |(?:[a-z]+://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0)(?::\d+)?(?:/(?:api|v?\d))*/?)["']?
        |(?:\w+_)?PORT\ *=\ *["']?\d{1,5}["']?
    )|\#+\ [A-Z][A-Za-z]*(?:\ [A-Za-z]+){0,2}"""
)
# Stand-ins for a password, which are also everyday words. Their lines are still searched for.
_STOCK = re.compile(
    rb"(?i)password|secret|postgres|changeme|example|development|testing|enabled|disabled"
)


class Rank(IntEnum):
    """How surely a text is private."""

    # A setting or a comment, such as `NODE_ENV=development`, which any file might have.
    LINE = 1
    VALUE = 2
    # Its name says so.
    SECRET = 3


def patterns_in(content: bytes) -> Iterator[tuple[bytes, Rank]]:
    binary = b"\0" in content[:8000] and not content.startswith(_UTF16)
    text = as_utf8(content).removeprefix(b"\xef\xbb\xbf")
    lines = _TEXT_IN_BINARY.findall(text) if binary else map(bytes.strip, text.splitlines())
    if not binary:
        yield from _commonplace_in_context(text)
    for line in filterfalse(_COMMONPLACE.fullmatch, lines):
        settings = _SETTING.findall(line)
        if len(line) >= _SHORTEST_LINE:
            usual = binary or settings or line.startswith(b"#")
            yield from _pieces(line, Rank.LINE if usual else Rank.VALUE)
        for name, written in settings:
            value = written.strip().removesuffix(b",").strip(b"\"'")
            if _STOCK.fullmatch(value):
                continue
            if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET:
                yield from _pieces(value, Rank.SECRET)
            elif _TELLING.fullmatch(value):
                yield from _pieces(value, Rank.VALUE)
        for password in filterfalse(_STOCK.fullmatch, _URL_PASSWORD.findall(line)):
            yield from _pieces(password, Rank.SECRET)
    if len(content) >= 12 and not binary:
        yield base64.b64encode(content[: min(len(content) // 3 * 3, _ENCODED_LINE)]), Rank.VALUE


def as_utf8(data: bytes) -> bytes:
    return data.decode("utf-16", "replace").encode() if data.startswith(_UTF16) else data


def spellings(pattern: bytes) -> set[bytes]:
    """The pattern as it is, inside a JSON string, and inside JSON that is itself in a string."""
    found = {pattern}
    for _ in range(2):
        texts = [each.decode(errors="ignore") for each in found]
        found |= {
            json.dumps(text, ensure_ascii=escaped)[1:-1].encode()
            for text in texts
            for escaped in (False, True)
        }
    return {each for each in found if len(each) >= _SHORTEST_SECRET}


def _commonplace_in_context(text: bytes) -> Iterator[tuple[bytes, Rank]]:
    """Patterns for everyday lines, which count only with a neighbour or as the whole file."""
    lines = list(re.finditer(rb"\S(?:[^\r\n]*\S)?", text))
    if len(text) > _SHORTEST_LINE and text.endswith(b"\n") and _COMMONPLACE.fullmatch(text.strip()):
        yield text, Rank.LINE
    for first, second in pairwise(lines):
        if _COMMONPLACE.fullmatch(first[0]) or _COMMONPLACE.fullmatch(second[0]):
            start = max(first.start(), first.end() - _PIECE)
            both = text[start : min(second.end(), second.start() + _PIECE)]
            # A terminal, or an editor, may have changed the line ends.
            for ending in (b"\n", b"\r\n"):
                yield re.sub(rb"\r?\n", ending, both), Rank.LINE


def _pieces(text: bytes, rank: Rank) -> Iterator[tuple[bytes, Rank]]:
    for start in {*range(0, len(text) - _PIECE, _PIECE), max(len(text) - _PIECE, 0)}:
        piece = text[start : start + _PIECE]
        # A rule of dashes in a comment is in every tool's output.
        if rank is Rank.SECRET or len(set(piece)) > 3:
            yield piece, rank
