"""Rust, JavaScript, TypeScript and Go files, read through the pygments lexers."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String, is_token_subtype

from korg.runtime.repair.lexed_edits import edits_in
from korg.runtime.repair.source import NAME, Edit, Region, Text

LANGUAGES = {
    ".rs": "rust",
    ".go": "go",
    **dict.fromkeys([".js", ".mjs", ".cjs", ".jsx"], "javascript"),
    **dict.fromkeys([".ts", ".mts", ".cts", ".tsx"], "typescript"),
}

# These match code whose strings and comments are masked.
_FUNCTION = re.compile(
    r"""\b(?:fn|function[ ]?\*?|func(?:[ ]*\([^)\n]*\))?)[ ]+(\w+)
    | \b(\w+)[ ]*[=:][ ]*(?:async[ ]*)?(?:function\b|(?:\([^()\n]*\)[^=\n]{0,80}|\w+[ ]*)=>)
    | ^[ \t]*(?:(?:async|static|get|set|public|private|protected)[ ]+)*
      (?!(?:if|for|while|switch|catch|function|match)\b)
      (\w+)(?=[ ]?\([^()\n]*\)(?::[^{;\n]+)?[ ]*\{)
    | \b(?:test|it)(?=\(("+))""",
    re.VERBOSE | re.MULTILINE,
)
_RUST_TEST = re.compile(r"#\[\s*(?:cfg\((?:(?:all|any)\([^\]]*?)?test\b|(?:\w+::)?\w*test\b)")
_CONSTANT = re.compile(r"\b(?:const|static|let|var) +(\w+)")
_IMPORT = re.compile(r"\s*(?:pub +)?(?:use|import|mod|package|type|#)\W")


class LexedSource:
    def __init__(self, path: str, text: Text, in_tests: bool) -> None:
        self.text = text
        self._language = LANGUAGES[PurePosixPath(path).suffix]
        self._code = _masked(text.whole, self._language)
        self._spans: dict[Region, tuple[int, int]] = {}
        tests = self._inline_tests()
        for name, start, end in self._outline():
            lines = range(text.line_at(start), text.line_at(end) + 1)
            mentions = frozenset(NAME.findall(self._code, start, end))
            is_test = in_tests or any(start < last and first < end for first, last in tests)
            self._spans[Region(path, name, "", lines, mentions, is_test)] = start, end
        self.regions = list(self._spans)

    def edits(self, region: Region) -> Iterator[Edit]:
        return edits_in(self._code, *self._spans[region], self._language)

    def accepts(self, edit: Edit) -> bool:
        return True

    def _inline_tests(self) -> list[tuple[int, int]]:
        if self._language != "rust":
            return []
        return [
            (found.start(), _item_end(self._code, found.start()))
            for found in _RUST_TEST.finditer(self.text.whole)
        ]

    def _outline(self) -> Iterator[tuple[str, int, int]]:
        """Each outermost function, and each line of code between them."""
        done = 0
        for found in _FUNCTION.finditer(self._code):
            if found.start() >= done:
                yield from self._loose_lines(done, found.start())
                done = _item_end(self._code, found.end())
                name = self.text.whole[slice(*found.span(found.lastindex or 0))].strip("'\"`")
                yield name, found.start(), done
        yield from self._loose_lines(done, len(self._code))

    def _loose_lines(self, start: int, end: int) -> Iterator[tuple[str, int, int]]:
        for line in re.compile(r"\w.*").finditer(self._code, start, end):
            if not _IMPORT.match(line[0]):
                constant = _CONSTANT.search(line[0])
                yield constant[1] if constant else "", *line.span()


def _masked(whole: str, language: str) -> str:
    """`whole` at the same offsets, with quotes for its strings and spaces for its comments."""
    parts = []
    for _, kind, value in get_lexer_by_name(language).get_tokens_unprocessed(whole + "\n"):
        if is_token_subtype(kind, Comment) or is_token_subtype(kind, String.Doc):
            value = re.sub(".", " ", value)
        elif is_token_subtype(kind, String):
            value = re.sub(".", '"', value)
        parts.append(value)
    return "".join(parts)[:-1]


def _item_end(code: str, start: int) -> int:
    """Where the item at `start` ends: its closing brace, its semicolon, or a blank line."""
    depth = 0
    for found in re.compile(r"[][(){};]|\n(?=\n\w)").finditer(code, start):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if depth < 0 or (depth == 0 and found[0] in "};\n"):
            return found.end() - 1
    return len(code)
