"""Marks the spacing and quotes that have a meaning in a shell command."""

import re
from typing import Literal

# A "mixed" file may have commands among its other lines.
Language = Literal["shell", "mixed", "code"]

_SHELL = re.compile(r"\.((ba|z|k|c|fi)?sh(rc)?|bats|ps1|env(rc|\.\w+)?|(bash_|z)?profile)$")
_MIXED = re.compile(
    r"(^|/)(\.?[^./]*|Dockerfile\.\w+)$|\.(ya?ml|md|rst|txt|mk|cfg|conf|ini|service)$"
)
_SHEBANG = re.compile(rb"#!.*\b(ba|da|z|k|fi)?sh\b")
# A name with an option, a path or a variable among its arguments, or a quoted variable assigned.
_COMMAND = re.compile(
    rb"""\s*(?:[-$] +)?(?:\w+: +|\w+=)?[-@]?(?!(?:return|from|import|if|for|while)\b)[\w./-]+"""
    rb"""(?:\s+[\w.=+-]+)*?\s+(?:--?[a-zA-Z]|[\w.~*-]*/|[^\s(\[{]*\$|["'][^"']*[$`])"""
    rb"""|\s*(?:export +)?\w+=["'].*\$"""
)
_QUOTED = rb""""(?:\\.|[^"\\])*"|'[^']*'"""
_WORD = re.compile(rb"\(\(.*?\)\)|#.*|((?:" + _QUOTED + rb"|\\.|[^\s;|&<>()\\])+)")
_AS_LETTERS = bytes(n if chr(n).isalnum() or n == ord("_") else n | 0x80 for n in range(256))


def language_of(path: str, text: bytes) -> Language:
    if _SHELL.search(path) or _SHEBANG.match(text):
        return "shell"
    return "mixed" if _MIXED.search(path) else "code"


def with_whole_words(line: bytes, language: Language) -> bytes:
    """The line with the punctuation in each word of a command turned into letters."""
    if language == "shell" or (language == "mixed" and _COMMAND.match(line)):
        return _WORD.sub(_whole, line)
    return line


def _whole(found: re.Match[bytes]) -> bytes:
    word = found[0]
    # Either quote means the same around a text in which nothing is expanded.
    is_literal = re.fullmatch(_QUOTED, word) and not re.search(rb"[$`\\]", word)
    if is_literal or not found[1] or word in (b"{", b"}"):
        return word
    return word.translate(_AS_LETTERS)
