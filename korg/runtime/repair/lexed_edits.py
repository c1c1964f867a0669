"""Single edits to code in the C family, given with its strings and comments masked."""

import re
from collections.abc import Iterator

from korg.runtime.repair.common_mistakes import OPERATORS, next_numbers, opposites
from korg.runtime.repair.source import NAME, Edit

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


def edits_in(code: str, start: int, end: int, language: str) -> Iterator[Edit]:
    part = _GENERICS.sub(_blank, code[start:end])
    if language == "rust":
        part = _SIGNATURE.sub(_blank, part)
    for edit in (*_operators(part, language), *_off_by_one(part, language), *_others(part)):
        yield Edit(start + edit.start, start + edit.end, edit.new, edit.odds)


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
