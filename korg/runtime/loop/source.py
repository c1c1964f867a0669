"""What can be told of source code in any common language without parsing it."""

import posixpath
import re

_LANGUAGES = {
    "python": "py pyi",
    "rust": "rs",
    "javascript": "js mjs cjs jsx",
    "typescript": "ts tsx mts",
    "go": "go",
    "c": "c h",
    "cpp": "cc cpp cxx hpp",
    "csharp": "cs",
    "java": "java",
    "kotlin": "kt",
    "php": "php",
    "ruby": "rb",
    "swift": "swift",
    "bash": "sh",
}
_BY_EXTENSION = {f".{end}": name for name, ends in _LANGUAGES.items() for end in ends.split()}

DEFINITION = re.compile(
    r"""^(?P<indent>[ \t]*)
    (?:(?:pub(?:\(\w+\))?|export|default|async|unsafe|const|public|private|static|abstract)\ )*
    (?: (?:def|class|fn|function\*?|func(?:\ \([^()\n]*\))?|fun|struct|enum|trait|interface|mod)\ +
      | (?:const|let|var)\ (?=\w+\ =\ (?:async\ )?(?:function\b|\([^()\n]*\)\ =>|\w+\ =>)) )
    (?P<name>\w+)""",
    re.MULTILINE | re.VERBOSE,
)


def language_of(path: str) -> str:
    """The name that a code fence gives the file's language, or "" if it is not source code."""
    return _BY_EXTENSION.get(posixpath.splitext(path)[1], "")


def definitions(text: str) -> set[str]:
    """The names of the functions and types that `text` defines."""
    return {found["name"] for found in DEFINITION.finditer(text)}


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]\w*", text))
