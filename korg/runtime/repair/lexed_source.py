"""Reads Rust, JavaScript, TypeScript and Go with the pygments lexers, and proposes edits."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String, is_token_subtype

from korg.runtime.repair.common_mistakes import OPERATORS, next_numbers, opposites
from korg.runtime.repair.source import NAME, Edit, Region, SourceFile, Text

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
# The lexers split some operators into single characters, so whole runs are matched here.
_OPERATOR = re.compile(r"\.\.[.=]?|[-+*/%&|^<>=!]+")
_OPERAND_BEFORE = re.compile(
    r"""(?<![\w])(?!(?:return|in|if|else|match|while|move|mut|let|case|yield|as)\b)\w+\s*$
    | [])"?]\s*$""",
    re.VERBOSE,
)
_GENERICS = re.compile(
    r"(?:\b[A-Z]\w*|::|\bimpl|\b(?:fn|function) +\w+|\w(?=<[\w, \[\]]+>\())"
    r"<(?:[\w\s,:'&+\[\]()<>=?;](?<!&&)|->)*>"
)
_SIGNATURE = re.compile(r"\bfn\b[^{;]*")
_NUMBER = re.compile(r"(?<![\w])(?<!(?<!\.)\.)\d\w*(?:\.\d\w*)?")
_STEP = re.compile(r"(?<=[\w)\]]) *[-+] *1(?!\w|\.\d)")
_TERM = r"[\w.]*\w(?:\(\))?"
_BOUND = re.compile(
    rf"\.(?:len\(\)|length\b)|\blen\(\w+\)|\w\[{_TERM}(?=\])|\.\.=?{_TERM}| [<>]=? {_TERM}"
)
_PAIR = re.compile(rf"(?<![\w.])({_TERM})( *[-/%] *|, *)(?=({_TERM})(?![\w.(\[:]))")
_NOT = re.compile(r"(?<![\w)\]])!(?=[\w(])")
_CONDITION = re.compile(r"\b(?:if|while) *\(?(?=[\w.]+(?:\([^()]*\))? *[){])")


class LexedSource(SourceFile):
    def __init__(self, path: str, text: Text, in_tests: bool) -> None:
        self.text = text
        self._language = LANGUAGES[PurePosixPath(path).suffix]
        self._code = _masked(text.whole, self._language)
        self._spans: dict[Region, tuple[int, int]] = {}
        marks = _RUST_TEST.finditer(text.whole) if self._language == "rust" else ()
        tests = [(mark.start(), _item_end(self._code, mark.start())) for mark in marks]
        for name, start, end in self._outline():
            lines = range(text.line_at(start), text.line_at(end) + 1)
            mentions = frozenset(NAME.findall(self._code, start, end))
            is_test = in_tests or any(start < last and first < end for first, last in tests)
            self._spans[Region(path, name, "", lines, mentions, is_test)] = start, end
        self.regions = list(self._spans)

    def edits(self, region: Region) -> Iterator[Edit]:
        start, end = self._spans[region]
        part, language = _GENERICS.sub(_blank, self._code[start:end]), self._language
        if language == "rust":
            part = _SIGNATURE.sub(_blank, part)
        for edit in (*_operators(part, language), *_off_by_one(part, language), *_others(part)):
            yield Edit(start + edit.start, start + edit.end, edit.new, edit.odds)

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


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _operators(code: str, language: str) -> Iterator[Edit]:
    absent = ("//", "//=") if language.endswith("script") else ("//", "//=", "**", "**=")
    for found in _OPERATOR.finditer(code):
        before = code[max(0, found.start() - 80) : found.start()]
        # With no operand before it, this is a reference, a dereference, a sign or a closure.
        binary = _OPERAND_BEFORE.search(before) or found[0] in ("++", "--")
        closure_end = found[0] == "|" and before.rpartition("\n")[2].count("|") % 2
        pointer = before.endswith(" ") and not code[found.end() : found.end() + 1].isspace()
        if binary and not closure_end and not (found[0] in "*&" and pointer):
            for new, odds in OPERATORS.get(found[0], {}).items():
                if new not in absent:
                    yield Edit(*found.span(), new, odds)


def _off_by_one(code: str, language: str) -> Iterator[Edit]:
    for found in _NUMBER.finditer(code):
        for number in next_numbers(found[0]):
            unsigned = language == "rust" and number.startswith("-")
            yield Edit(*found.span(), number, 0.05 if unsigned else 0.5)
    for found in _STEP.finditer(code):
        yield Edit(*found.span(), "", 1.0)
    for found in _BOUND.finditer(code):
        if not _STEP.match(code, found.end()) and not re.search(r"\b\d+$", found[0]):
            for step in (" + 1", " - 1"):
                yield Edit(found.end(), found.end(), step, 0.25)


def _others(code: str) -> Iterator[Edit]:
    for found in NAME.finditer(code):
        for other in opposites(found[0]):
            member = code[found.start() - 1 : found.start()] in (".", ":")
            literal = other in ("true", "false", "break", "continue", "min", "max")
            if member or literal or re.search(rf"\b{other}\b", code):
                yield Edit(*found.span(), other, 0.8)
    for found in _PAIR.finditer(code):
        yield Edit(found.start(), found.end(3), found[3] + found[2] + found[1], 0.3)
    for found in _NOT.finditer(code):
        yield Edit(*found.span(), "", 0.8)
    for found in _CONDITION.finditer(code):
        yield Edit(found.end(), found.end(), "!", 0.5)
