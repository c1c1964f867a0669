"""Syntax highlighting of a diff, as kinds of text that each dashboard colours its own way."""

from itertools import groupby
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Keyword, Name, Number, String, is_token_subtype

from korg.board.shapes.ledger import Piece

# Some lexers take far longer than a line's length would suggest.
_LONGEST_LINE = 300
_KINDS = {
    Comment: "comment",
    Keyword: "keyword",
    String: "string",
    Number: "number",
    Name.Function: "name",
    Name.Class: "name",
}


def highlighted(path: str, hunks: list[str]) -> list[list[Piece]]:
    """Each line after its sign. A hunk may begin anywhere, so each line is read by itself."""
    language = find_lexer_class_for_filename(path) if hunks else None
    if language is None:
        return []
    lexer = language()
    return [_pieces(line, lexer) for line in hunks]


def _pieces(line: str, lexer: Lexer) -> list[Piece]:
    code = line[1:]
    if line[:1] not in "+- " or len(code) > _LONGEST_LINE:
        return [("", code)]
    tokens = lexer.get_tokens_unprocessed(f"{code}\n")
    pieces = [
        (kind, "".join(text for *_, text in run).removesuffix("\n"))
        for kind, run in groupby(tokens, key=lambda found: _kind(found[1]))
    ]
    # Some lexers drop or add text, and what is approved must be what would land.
    return pieces if "".join(text for _, text in pieces) == code else [("", code)]


def _kind(token: Any) -> str:
    return next((kind for family, kind in _KINDS.items() if is_token_subtype(token, family)), "")
